//! The bottom line: the filter being typed, a message, or the keys that matter here.

use ratatui::text::Span;

use super::pane::{Pane, labelled};
use super::theme;
use crate::tui::app::App;
use crate::tui::keys::{self, Action, BINDINGS};
use crate::tui::scroll::Move;
use crate::tui::text;

const NEED_A_LIVE_TRACE: [&str; 2] = ["mark", "heap"];
const FIRST_TO_GO: [&str; 4] = ["heap", "pause", "fold", "sort"];

pub fn draw(pane: &mut Pane, app: &App) {
    if pane.height() < 3 {
        return;
    }
    let width = pane.width();
    if app.typing {
        let typed = Span::styled(format!("/{}█", app.filter), theme::STRONG);
        let keys = Span::styled("   Enter keeps the filter, Esc clears it", theme::FAINT);
        pane.bottom(1).line(vec![typed, keys]);
    } else if let Some(message) = &app.message {
        let lines = labelled("", message, theme::NOTICE.bold(), width, 3);
        pane.bottom(lines.len().max(1)).lines(lines);
    } else {
        pane.bottom(1).line(hints(app, width));
    }
}

/// As many hints as fit, and always the ways to get help and to leave.
fn hints(app: &App, width: usize) -> Vec<Span<'static>> {
    let hint = |action, word| (keys::label(action), word);
    let mut hints = Vec::new();
    if app.help.is_some() || app.stack.is_some() {
        hints.extend([hint(Action::Back, "close"), hint(Action::Move(Move::Up), "scroll")]);
        hints.extend(app.help.is_none().then(|| hint(Action::Fold, "fold")));
    } else if !app.attaching() {
        for binding in BINDINGS {
            let here = binding.hints.iter().filter(|(_, views)| views.contains(&app.view));
            hints.extend(here.map(|&(word, _)| (binding.label, word)));
        }
    }
    hints.extend([hint(Action::Help, "help"), hint(Action::Quit, "quit")]);
    let cells = |&(key, word): &(&str, &str)| text::width(key) + word.len() + 3;
    hints.retain(|(_, word)| app.live || !NEED_A_LIVE_TRACE.contains(word));
    while hints.len() > 2 && hints.iter().map(cells).sum::<usize>() > width + 2 {
        let place = |minor: &&str| hints.iter().position(|(_, word)| word == minor);
        hints.remove(FIRST_TO_GO.iter().find_map(place).unwrap_or(hints.len() - 3));
    }
    let spans = hints.into_iter().flat_map(|(key, word)| {
        let word = Span::styled(format!(" {word}"), theme::FAINT);
        [Span::raw("  "), Span::styled(key, theme::STRONG), word]
    });
    spans.skip(1).collect()
}
