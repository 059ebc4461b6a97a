//! Finds where epochs begin in what the job prints. Nothing but the label is kept.

use std::sync::LazyLock;

use regex::bytes::Regex;
use rustc_hash::FxHashMap;

/// Only so much of a line is searched.
const LONGEST_LINE: usize = 4096;
const LONGEST_LABEL: usize = 64;

#[expect(clippy::expect_used, reason = "the patterns are constants, and the tests use them all")]
fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

static COLOURS: LazyLock<Regex> = LazyLock::new(|| regex(r"(?-u)\x1b\[[0-9;?]*[ -/]*[@-~]"));
/// tqdm counting epochs: `Epoch:  30%|###   | 3/10`.
static BAR: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i-u)\bepochs?:?\s*\d+%\|[^|]*\|\s*(\d+)/"));
/// `Epoch 3`, `Epoch [3/10]`, `epoch=3`, `'epoch': 3.25`.
static USUAL: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(?i-u)(\w+[ _-])?\bepoch['"]?[\s:=#\[(]*(\d+)(%)?"#));
/// Words before `epoch` which show that it is not the current one.
const OTHER_EPOCHS: [&str; 9] =
    ["best", "max", "last", "per", "every", "total", "num", "until", "unix"];

/// What a matching line says.
struct Found {
    label: String,
    number: Option<u64>,
    /// Where the match ends in the line.
    end: usize,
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
    label: String,
    number: Option<u64>,
    /// The process that began it. Others may lag behind.
    leader: u32,
    /// The last lower number that the leader printed.
    doubted: Option<u64>,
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

    /// The labels of the epochs that this write begins.
    pub fn write(&mut self, pid: u32, stream: u8, text: &[u8], is_cut: bool) -> Vec<String> {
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
                if let Some(found) = self.search(&plain).filter(is_settled) {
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
        labels
    }

    pub fn forget(&mut self, pid: u32) {
        self.lines.retain(|(writer, _), _| *writer != pid);
    }

    fn search(&self, line: &[u8]) -> Option<Found> {
        let number = |digits: &[u8]| str::from_utf8(digits).ok()?.parse::<u64>().ok();
        if let Some(pattern) = &self.pattern {
            let captures = pattern.captures(line)?;
            let whole = captures.get(0)?;
            let label = String::from_utf8_lossy(whole.as_bytes());
            let label = label.trim().chars().take(LONGEST_LABEL).collect();
            let digits = whole.as_bytes().split(|byte| !byte.is_ascii_digit()).find_map(number);
            let number = captures.get(1).map_or(digits, |group| number(group.as_bytes()));
            return Some(Found { label, number, end: whole.end() });
        }
        let usual = USUAL.captures_iter(line).find_map(|captures| {
            let before = captures.get(1).map_or(&[][..], |word| word.as_bytes());
            let before = &before[..before.len().saturating_sub(1)];
            let is_other = OTHER_EPOCHS.iter().any(|w| w.as_bytes().eq_ignore_ascii_case(before));
            captures.get(2).filter(|_| !is_other && captures.get(3).is_none())
        });
        let digits = usual.or_else(|| BAR.captures(line)?.get(1))?;
        let number = number(digits.as_bytes())?;
        Some(Found { label: format!("epoch {number}"), number: Some(number), end: digits.end() })
    }

    fn begin(&mut self, pid: u32, found: Found, is_redrawn: bool) -> Option<String> {
        if let Some(current) = &mut self.current {
            let leads = current.leader == pid;
            let is_new = match (current.number, found.number) {
                (Some(old), Some(new)) if new < old => {
                    // Counting has started again, or the higher number was no epoch's.
                    let follows = leads && current.doubted.replace(new) == new.checked_sub(1);
                    follows && new > 0 || (leads && new <= 1 && new + 1 < old)
                }
                (Some(old), Some(new)) => new > old,
                _ => found.label != current.label || (leads && !is_redrawn),
            };
            is_new.then_some(())?;
        }
        let (label, number) = (found.label.clone(), found.number);
        self.current = Some(Current { label, number, leader: pid, doubted: None });
        Some(found.label)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn epochs(pattern: Option<&str>, writes: &[(u32, &str)]) -> Vec<String> {
        let mut lines = EpochLines::new(pattern.map(regex));
        writes.iter().flat_map(|(pid, text)| lines.write(*pid, 1, text.as_bytes(), false)).collect()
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
            "2026-01-01 INFO EPOCH=7 best_epoch=2\n",
            "best epoch 2, now in \x1b[32mepoch\x1b[0m #7\n",
        ] {
            assert_eq!(epochs(None, &[(1, line)]), ["epoch 7"], "{line:?}");
        }
    }

    #[test]
    fn other_talk_of_epochs_is_not() {
        let lines =
            "epochs: 100\nmax_epoch=90\nsteps per epoch: 391\nepoch time 12\nBest epoch: 3\n";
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
    fn a_pattern_without_a_number_counts_the_leaders_lines() {
        let writes =
            [(1, "next pass\n"), (2, "next pass\n"), (1, "next pass\n"), (2, "next pass\n")];
        assert_eq!(epochs(Some("next pass"), &writes).len(), 2);
    }
}
