//! The key table. It decides what a key does, and feeds the help and the bottom line.

use crossterm::event::KeyCode::{self, Char};
use crossterm::event::{KeyEvent, KeyModifiers};

use super::app::View::{self, Books, Flame, Gpu, Processes, Sites};
use super::scroll::Move;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Action {
    NextView,
    PreviousView,
    Show(View),
    Move(Move),
    Left,
    Right,
    Open,
    ZoomOut,
    Back,
    Fold,
    Filter,
    Sort,
    Earlier,
    Later,
    MuchEarlier,
    MuchLater,
    NextMemory,
    Pause,
    Mark,
    Export,
    NextHeapMode,
    Repaint,
    Help,
    Quit,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Key {
    Plain(KeyCode),
    Ctrl(char),
}

/// One line of the help.
pub struct Binding {
    pub label: &'static str,
    pub help: &'static str,
    pub keys: &'static [(Key, Action)],
    /// A word for the bottom line, and the views that show it.
    pub hints: &'static [(&'static str, &'static [View])],
}

use Key::{Ctrl, Plain};

#[rustfmt::skip]
pub const BINDINGS: &[Binding] = &[
    Binding {
        label: "Tab", help: "next view (Shift-Tab: previous)",
        keys: &[(Plain(KeyCode::Tab), Action::NextView), (Plain(KeyCode::BackTab), Action::PreviousView)],
        hints: &[("view", &View::ALL)],
    },
    Binding {
        label: "1 to 5", help: "go to a view",
        keys: &[
            (Plain(Char('1')), Action::Show(Sites)), (Plain(Char('2')), Action::Show(Processes)),
            (Plain(Char('3')), Action::Show(Gpu)), (Plain(Char('4')), Action::Show(Books)),
            (Plain(Char('5')), Action::Show(Flame)),
        ],
        hints: &[],
    },
    Binding {
        label: "↑ ↓", help: "move (also k and j; Home and End go to either end)",
        keys: &[
            (Plain(KeyCode::Up), Action::Move(Move::Up)), (Plain(Char('k')), Action::Move(Move::Up)),
            (Plain(KeyCode::Down), Action::Move(Move::Down)), (Plain(Char('j')), Action::Move(Move::Down)),
            (Plain(KeyCode::Home), Action::Move(Move::First)), (Plain(KeyCode::End), Action::Move(Move::Last)),
        ],
        hints: &[("scroll", &[Processes]), ("move", &[Flame])],
    },
    Binding {
        label: "PgUp PgDn", help: "move by a page; in GPU and Books, scroll the upper part",
        keys: &[
            (Plain(KeyCode::PageUp), Action::Move(Move::PageUp)),
            (Plain(KeyCode::PageDown), Action::Move(Move::PageDown)),
        ],
        hints: &[],
    },
    Binding {
        label: "← →", help: "move sideways in the flame graph",
        keys: &[(Plain(KeyCode::Left), Action::Left), (Plain(KeyCode::Right), Action::Right)],
        hints: &[],
    },
    Binding {
        label: "Enter", help: "open the selected row's stack; zoom into the flame graph",
        keys: &[(Plain(KeyCode::Enter), Action::Open)],
        hints: &[("stack", &[Sites, Gpu]), ("zoom", &[Flame])],
    },
    Binding {
        label: "Backspace", help: "zoom back out",
        keys: &[(Plain(KeyCode::Backspace), Action::ZoomOut), (Ctrl('h'), Action::ZoomOut)],
        hints: &[("out", &[Flame])],
    },
    Binding {
        label: "g", help: "show host, GPU or pinned memory in the flame graph",
        keys: &[(Plain(Char('g')), Action::NextMemory)],
        hints: &[("memory", &[Flame])],
    },
    Binding {
        label: "/", help: "filter by the text of any frame, or by verdict",
        keys: &[(Plain(Char('/')), Action::Filter)],
        hints: &[("filter", &[Sites, Gpu])],
    },
    Binding {
        label: "s", help: "sort by urgency, rate, live bytes or name",
        keys: &[(Plain(Char('s')), Action::Sort)],
        hints: &[("sort", &[Sites, Gpu])],
    },
    Binding {
        label: "[ ]", help: "step through the epochs ({ and }: by a tenth of them)",
        keys: &[
            (Plain(Char('[')), Action::Earlier), (Plain(Char(']')), Action::Later),
            (Plain(Char('{')), Action::MuchEarlier), (Plain(Char('}')), Action::MuchLater),
        ],
        hints: &[("epoch", &[Sites, Gpu, Books, Flame])],
    },
    Binding {
        label: "f", help: "fold library and runtime frames away, or show them",
        keys: &[(Plain(Char('f')), Action::Fold)],
        hints: &[("fold", &[Sites, Flame])],
    },
    Binding {
        label: "e", help: "export an SVG flame graph of the selected memory and epoch",
        keys: &[(Plain(Char('e')), Action::Export)],
        hints: &[("export", &[Sites, Gpu, Books, Flame])],
    },
    Binding {
        label: "m", help: "mark: begin a new epoch now",
        keys: &[(Plain(Char('m')), Action::Mark)],
        hints: &[("mark", &[Sites, Books])],
    },
    Binding {
        label: "h", help: "switch heap tracing: auto, always, off",
        keys: &[(Plain(Char('h')), Action::NextHeapMode)],
        hints: &[("heap", &[Sites, Processes])],
    },
    Binding {
        label: "Space", help: "pause the screen; the trace goes on",
        keys: &[(Plain(Char(' ')), Action::Pause)],
        hints: &[("pause", &View::ALL)],
    },
    Binding {
        label: "Esc", help: "close; else clear the filter; else return to now",
        keys: &[(Plain(KeyCode::Esc), Action::Back)],
        hints: &[],
    },
    Binding { label: "Ctrl-L", help: "repaint", keys: &[(Ctrl('l'), Action::Repaint)], hints: &[] },
    Binding { label: "?", help: "this help", keys: &[(Plain(Char('?')), Action::Help)], hints: &[] },
    Binding {
        label: "q", help: "quit (also Ctrl-C)",
        keys: &[(Plain(Char('q')), Action::Quit), (Ctrl('c'), Action::Quit)],
        hints: &[],
    },
];

impl From<KeyEvent> for Key {
    fn from(event: KeyEvent) -> Self {
        match event.code {
            Char(letter) if event.modifiers.contains(KeyModifiers::CONTROL) => Ctrl(letter),
            code => Plain(code),
        }
    }
}

impl Key {
    pub fn action(self) -> Option<Action> {
        let mut keys = BINDINGS.iter().flat_map(|binding| binding.keys);
        keys.find(|(key, _)| *key == self).map(|&(_, action)| action)
    }
}

/// The label of the binding that does `action`.
pub fn label(action: Action) -> &'static str {
    let does = |binding: &&Binding| binding.keys.iter().any(|&(_, bound)| bound == action);
    BINDINGS.iter().find(does).map_or("", |binding| binding.label)
}
