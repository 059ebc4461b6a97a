//! Finds where epochs begin in what the job prints. Nothing but the label is kept.

use std::sync::LazyLock;

use regex::bytes::{Match, Regex};
use rustc_hash::FxHashMap;

/// Only so much of a line is searched.
const LONGEST_LINE: usize = 4096;
const LONGEST_LABEL: usize = 64;

pub const BACKLOG: &str = "The job printed several epochs' lines at once, too late to mark them. \
                           Start Python with -u or PYTHONUNBUFFERED=1, or use --epoch-every.";

#[expect(clippy::expect_used, reason = "the patterns are constants, and the tests use them all")]
fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

static COLOURS: LazyLock<Regex> = LazyLock::new(|| regex(r"(?-u)\x1b\[[0-9;?]*[ -/]*[@-~]"));
/// tqdm counting epochs: `Epoch:  30%|###   | 3/10`, or `3/10 [00:03<00:07,  1.00s/epoch]`.
static BARS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [
        regex(r"(?i-u)\bepochs?[: ]*\d+%\|[^|]*\|\s*(\d+)/"),
        regex(r"(?i-u)\| *(\d+)/\d+ \[[^,]*, *[\d.?]+ ?(?:s/ ?epoch|epochs?/s)"),
    ]
});
/// `Epoch 3`, `Epoch [3/10]`, `epoch=3`, `'epoch': 3.25`.
static USUAL: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(?i-u)((?:(\w+)[ /-])?\bepoch[\s:=#\[('"]*)(\d+)(?:\.\d*)?(e-|%)?"#));
/// Words before `epoch` which show that the number is not the current epoch's.
const OTHER_NUMBERS: [&str; 15] = [
    "batches", "every", "iters", "last", "max", "ms", "num", "per", "s", "sec", "steps", "time",
    "total", "unix", "until",
];
/// `Best model saved at epoch 2`.
static LOOKS_BACK: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i-u)\bbest\b[^,|;]*$"));
static NUMBER: LazyLock<Regex> = LazyLock::new(|| regex(r"(?-u)\d+(?:\.\d+)?"));

/// What a matching line says.
#[derive(Clone)]
struct Found {
    label: String,
    number: Option<u64>,
    /// The letters and signs that lead up to the number, which tell one kind of line from another.
    wording: Vec<u8>,
    /// Where the match ends in the line.
    end: usize,
}

/// What a write tells.
#[derive(Debug, Eq, PartialEq)]
pub enum Heard {
    Nothing,
    Epoch(String),
    /// Several epochs at once: they began earlier, while the job held its output back.
    Backlog,
}

#[derive(Default)]
struct Line {
    text: Vec<u8>,
    /// It has matched already, or its start was not seen.
    is_spent: bool,
    /// It overwrites the line before, as a progress bar does.
    is_redrawn: bool,
}

struct Current {
    found: Found,
    /// The process that began it, until that exits. Others may lag behind.
    leader: Option<u32>,
    /// The leader's last line that was out of sequence.
    doubted: Option<Found>,
}

impl Current {
    fn is_ended_by(&mut self, pid: u32, found: &Found, is_redrawn: bool) -> bool {
        let leads = self.leader.is_none_or(|leader| leader == pid);
        let (Some(old), Some(new)) = (self.found.number, found.number) else {
            return leads && (!is_redrawn || found.label != self.found.label);
        };
        let is_alike = found.wording == self.found.wording;
        if new == old || (new > old && (new - old == 1 || is_alike)) {
            return new > old;
        }
        if !leads {
            return false;
        }
        // Counting has started again, or one of the two numbers is no epoch's. A second line tells.
        let doubted = self.doubted.replace(found.clone()).filter(|it| it.wording == found.wording);
        let goes_on = |doubted| doubted < new && (new > old || new - doubted == 1);
        doubted.and_then(|doubted| doubted.number).is_some_and(goes_on)
            || (is_alike && new <= 1 && new + 1 < old)
    }
}

pub struct EpochLines {
    pattern: Option<Regex>,
    lines: FxHashMap<(u32, u8), Line>,
    current: Option<Current>,
}

impl EpochLines {
    /// With no pattern, the usual lines of training scripts are recognised.
    pub fn new(pattern: Option<Regex>) -> Self {
        Self { pattern, lines: FxHashMap::default(), current: None }
    }

    pub fn write(&mut self, pid: u32, stream: u8, text: &[u8], is_cut: bool) -> Heard {
        let mut line = self.lines.remove(&(pid, stream)).unwrap_or_default();
        let mut labels = Vec::new();
        for piece in text.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            let ending = piece.last().filter(|byte| matches!(byte, b'\n' | b'\r'));
            let piece = &piece[..piece.len() - usize::from(ending.is_some())];
            line.text.extend(piece.iter().take(LONGEST_LINE.saturating_sub(line.text.len())));
            if !line.is_spent && !line.text.is_empty() {
                let plain = COLOURS.replace_all(&line.text, &b""[..]);
                // A match at the very end of an unfinished line may yet go on: "epoch 1", "0".
                let is_settled = |found: &Found| ending.is_some() || found.end < plain.len();
                let found = match &self.pattern {
                    Some(pattern) => by_pattern(pattern, &plain),
                    None => usual(&plain).or_else(|| bar(&plain)),
                };
                if let Some(found) = found.filter(is_settled) {
                    line.is_spent = true;
                    labels.extend(self.begin(pid, found, line.is_redrawn));
                }
            }
            if let Some(ending) = ending {
                line.text.clear();
                (line.is_spent, line.is_redrawn) = (false, *ending == b'\r');
            }
        }
        line.is_spent |= is_cut;
        self.lines.insert((pid, stream), line);
        // Two can be the end of one epoch and the start of the next.
        match labels.pop() {
            Some(_) if labels.len() > 1 => Heard::Backlog,
            label => label.map_or(Heard::Nothing, Heard::Epoch),
        }
    }

    pub fn forget(&mut self, pid: u32) {
        self.lines.retain(|(writer, _), _| *writer != pid);
        self.current.iter_mut().for_each(|current| _ = current.leader.take_if(|it| *it == pid));
    }

    fn begin(&mut self, pid: u32, found: Found, is_redrawn: bool) -> Option<String> {
        let current = self.current.as_mut();
        current.is_none_or(|current| current.is_ended_by(pid, &found, is_redrawn)).then_some(())?;
        let label = found.label.clone();
        self.current = Some(Current { found, leader: Some(pid), doubted: None });
        Some(label)
    }
}

fn whole_number(digits: Match<'_>) -> Option<u64> {
    str::from_utf8(digits.as_bytes()).ok()?.parse().ok()
}

fn by_pattern(pattern: &Regex, line: &[u8]) -> Option<Found> {
    let captures = pattern.captures(line)?;
    let whole = captures.get(0)?;
    let label = String::from_utf8_lossy(whole.as_bytes());
    let number = match captures.get(1) {
        Some(group) => whole_number(group),
        None => NUMBER.find_iter(whole.as_bytes()).find_map(whole_number),
    };
    let label = label.trim().chars().take(LONGEST_LABEL).collect();
    Some(Found { label, number, wording: Vec::new(), end: whole.end() })
}

fn numbered(number: u64, wording: &[u8], end: usize) -> Found {
    let wording = wording.iter().filter(|byte| byte.is_ascii_graphic() && !byte.is_ascii_digit());
    let (label, wording) = (format!("epoch {number}"), wording.copied().collect());
    Found { label, number: Some(number), wording, end }
}

fn usual(line: &[u8]) -> Option<Found> {
    USUAL.captures_iter(line).find_map(|captures| {
        let (wording, digits) = (captures.get(1)?, captures.get(3)?);
        let before = captures.get(2).map_or(&[][..], |word| word.as_bytes());
        let is_other =
            OTHER_NUMBERS.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(before));
        let number = match captures.get(4).map(|suffix| suffix.as_bytes()) {
            _ if is_other || LOOKS_BACK.is_match(&line[..digits.start()]) => return None,
            None => whole_number(digits)?,
            Some(b"%") => return None,
            // The first steps of a long epoch: `'epoch': '3.2e-05'`.
            Some(_) => 0,
        };
        Some(numbered(number, wording.as_bytes(), captures.get(0)?.end()))
    })
}

fn bar(line: &[u8]) -> Option<Found> {
    let digits = BARS.iter().find_map(|bar| bar.captures(line)?.get(1))?;
    Some(numbered(whole_number(digits)?, b"", digits.end()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXIT: &str = "exit\n";

    fn epochs(pattern: Option<&str>, writes: &[(u32, &str)]) -> Vec<String> {
        let mut lines = EpochLines::new(pattern.map(regex));
        let mut labels = Vec::new();
        for (pid, text) in writes {
            if *text == EXIT {
                lines.forget(*pid);
            }
            for line in text.split_inclusive('\n') {
                if let Heard::Epoch(label) = lines.write(*pid, 1, line.as_bytes(), false) {
                    labels.push(label);
                }
            }
        }
        labels
    }

    fn numbers(writes: &[(u32, &str)]) -> String {
        epochs(None, writes).join(" ").replace("epoch ", "")
    }

    #[test]
    fn the_usual_lines_are_recognised() {
        for line in [
            "Train Epoch: 7 [0/60000 (0%)]\tLoss: 2.3\n",
            "Epoch [7/10], Step [100/600]\n",
            "\x1b[1mEpoch 7/10\x1b[0m\r\n",
            "\rEpoch 7:  12%|█▏   | 3/25 [00:01<00:09]",
            "{'loss': 0.61, 'learning_rate': 4e-05, 'epoch': 7.25}\n",
            "\rEpoch:  70%|███████   | 7/10 [00:07<00:03]",
            "{'loss': '0.61', 'learning_rate': '4e-05', 'epoch': '7.25'}\n",
            "\r 70%|███████   | 7/10 [00:07<00:03,  1.00s/epoch]",
            "\r\x1b[2KEpoch 7/9 \x1b[35m━━━━\x1b[0m 3/25 0:00:01",
            "2026-01-01 INFO EPOCH=7 best_epoch=2\n",
            "best epoch 2, now in \x1b[32mepoch\x1b[0m #7\n",
        ] {
            assert_eq!(epochs(None, &[(1, line)]), ["epoch 7"], "{line:?}");
        }
    }

    #[test]
    fn other_talk_of_epochs_is_not() {
        let lines = "epochs: 100\nmax_epoch=90\nsteps per epoch: 391\nepoch time 12\nBest epoch: 3\n\
                     time/epoch: 35.2\nBest model saved at epoch 2\n  Num Epochs = 3\n";
        assert_eq!(epochs(None, &[(1, lines)]), [""; 0]);
    }

    #[test]
    fn a_line_may_be_split_anywhere() {
        let text = "\x1b[1mEpoch 12\x1b[0m/20\nEpoch 13/20\n";
        for at in 0..text.len() {
            let writes = [(1, &text[..at]), (2, "noise"), (1, &text[at..])];
            assert_eq!(epochs(None, &writes), ["epoch 12", "epoch 13"], "split at {at}");
        }
    }

    #[test]
    fn redraws_and_lagging_ranks_begin_nothing() {
        let bar = [(1, "\rEpoch 1: 10%"), (1, "\rEpoch 1: 90%"), (1, "\rEpoch 2: 0%")];
        assert_eq!(epochs(None, &bar), ["epoch 1", "epoch 2"]);
        let ranks = [(1, "epoch 0\n"), (2, "epoch 0\n"), (2, "epoch 1\n"), (3, "epoch 0\n")];
        assert_eq!(epochs(Some(r"^epoch (\d+)"), &ranks), ["epoch 0", "epoch 1"]);
    }

    #[test]
    fn counting_may_start_again() {
        let folds = [(1, "epoch 3\nepoch 4\nepoch 0\nepoch 1\n")];
        assert_eq!(epochs(None, &folds), ["epoch 3", "epoch 4", "epoch 0", "epoch 1"]);
        let misread = [(1, "will stop at epoch 90\nepoch 5\nepoch 6\nepoch 7\n")];
        assert_eq!(epochs(None, &misread), ["epoch 90", "epoch 6", "epoch 7"]);
    }

    #[test]
    fn a_later_process_counts_afresh() {
        let runs = [(1, "epoch 4\nepoch 5\n"), (1, EXIT), (2, "epoch 0\nepoch 1\n")];
        assert_eq!(numbers(&runs), "4 5 0 1");
    }

    #[test]
    fn a_line_of_another_kind_does_not_break_the_count() {
        let log = |noise| format!("Epoch 5/9\n{noise}\nEpoch 6/9\n{noise}\nEpoch 7/9\n{noise}\n");
        for noise in ["lowest loss at epoch 1", "decay at epoch 30", "kept epoch=0-step=9.ckpt"] {
            assert_eq!(numbers(&[(1, &log(noise))]), "5 6 7", "{noise}");
        }
        let sparse = "Namespace(epoch=0)\nEpoch 10\nEpoch 20\nEpoch 30\n";
        assert_eq!(numbers(&[(1, sparse)]), "0 20 30");
    }

    #[test]
    fn a_fraction_is_part_of_its_epoch() {
        let log = "{'epoch': '3.2e-05'}\n{'epoch': '0.9'}\n{'epoch': 1.0}\n{'epoch': '1.5'}\n";
        assert_eq!(numbers(&[(1, log)]), "0 1");
    }

    #[test]
    fn epochs_that_arrive_together_are_a_backlog() {
        let mut lines = EpochLines::new(None);
        assert_eq!(lines.write(1, 1, b"epoch 0\nepoch 1\nepoch 2\n", false), Heard::Backlog);
        let next = lines.write(1, 1, b"epoch 3 is over\nepoch 4 begins\n", false);
        assert_eq!(next, Heard::Epoch("epoch 4".into()));
    }

    #[test]
    fn a_pattern_without_a_number_counts_the_leaders_lines() {
        let writes =
            [(1, "next pass\n"), (2, "next pass\n"), (1, "next pass\n"), (2, "next pass\n")];
        assert_eq!(epochs(Some("next pass"), &writes).len(), 2);
        let losses = [(1, "loss 0.9\n"), (2, "loss 0.8\n"), (1, "loss 0.5\n"), (2, "loss 0.4\n")];
        assert_eq!(epochs(Some(r"loss \S+"), &losses), ["loss 0.9", "loss 0.5"]);
    }
}
