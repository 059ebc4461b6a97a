//! A stack as lines of text, outermost frame first, as Python prints one.

use ratatui::text::{Line, Span};

use super::pane::labelled;
use super::theme;
use crate::model::{Frame, Language, Origin, units};
use crate::tui::{text, tree};

pub struct Listing {
    pub lines: Vec<Line<'static>>,
    /// The line of the blamed frame, or else the last.
    focus: usize,
}

impl Listing {
    /// Given a `full_width`, long names wrap, and frames show their paths and all source lines.
    pub fn new(
        stack: &[std::sync::Arc<Frame>],
        blamed: Option<usize>,
        folded: bool,
        full_width: Option<usize>,
    ) -> Self {
        let hidden = |at: usize| folded && Some(at) != blamed && tree::folds(&stack[at]);
        let mut lines = Vec::new();
        let mut focus = None;
        let mut at = 0;
        while let Some(frame) = stack.get(at) {
            let run = (at..stack.len()).take_while(|&at| hidden(at)).count();
            if run > 0 {
                let frames = units::count(run as u64, "library or runtime frame");
                lines.push(Line::styled(format!("{INDENT}… {frames}"), theme::FAINT));
            } else {
                let is_blamed = Some(at) == blamed;
                focus = focus.or(is_blamed.then_some(lines.len()));
                lines.extend(frame_lines(frame, is_blamed, full_width));
            }
            at += run.max(1);
        }
        if lines.is_empty() {
            lines.push(Line::styled("No stack was captured.", theme::FAINT));
        }
        Self { focus: focus.unwrap_or(lines.len() - 1), lines }
    }

    /// The `height` lines around the blamed frame, with more of its callees than of its callers.
    pub fn around_blame(self, height: usize) -> impl Iterator<Item = Line<'static>> {
        let top = self.focus.saturating_sub(height.saturating_sub(1) / 3);
        let top = top.min(self.lines.len().saturating_sub(height));
        self.lines.into_iter().skip(top).take(height)
    }
}

/// As wide as the blame mark and the language.
const INDENT: &str = "      ";

fn frame_lines(frame: &Frame, blamed: bool, full_width: Option<usize>) -> Vec<Line<'static>> {
    let language = match (frame.origin, frame.language) {
        (Origin::Marker, _) => "",
        (_, Language::Python) => "py",
        (_, Language::Native) => "nat",
        (_, Language::Jit) => "jit",
    };
    let label = format!("{} {language:<4}", if blamed { '►' } else { ' ' });
    let style = if blamed { theme::frame(frame).bold() } else { theme::frame(frame) };
    let name = text::clean(&units::without_templates(&frame.label()));
    let mut lines = match full_width {
        Some(width) => labelled(&label, &name, style, width, 4),
        None => vec![vec![Span::styled(label, theme::STRONG), Span::styled(name, style)].into()],
    };
    let path = frame.file.as_ref().or(frame.module.as_ref()).filter(|path| path.contains('/'));
    if let (Some(width), Some(path), Some(last)) = (full_width, path, lines.last_mut()) {
        let path = text::clean(path);
        if last.width() + 2 + text::width(&path) <= width {
            last.push_span(Span::styled(format!("  {path}"), theme::FAINT));
        } else if blamed {
            lines.extend(labelled(INDENT, &path, theme::FAINT, width, 3));
        }
    }
    if let Some(source) = frame.source.as_ref().filter(|_| blamed || full_width.is_some()) {
        let source = source.trim().replace('\t', " ");
        let label = format!("{INDENT}│ ");
        lines.extend(match full_width {
            Some(width) => labelled(&label, &source, theme::PLAIN, width, 4),
            None => vec![Line::from(label + &source)],
        });
    }
    lines
}
