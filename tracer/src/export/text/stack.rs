//! A stack, shortened to the frames that a reader needs.

use super::page::Page;
use crate::model::{Frame, Origin, Stack, units::without_templates};

/// These show what was allocated, whoever's code they are.
const INNERMOST: usize = 4;
/// Of the user's own frames, so that recursion does not fill the report.
const MAX_OWN: usize = 16;

pub fn write(page: &mut Page, stack: &Stack, blamed: Option<usize>) {
    let is_own = |frame: &Frame| matches!(frame.origin, Origin::User | Origin::Marker);
    let own: Vec<_> = (0..stack.len()).filter(|&index| is_own(&stack[index])).collect();
    let inner_own = &own[own.len().saturating_sub(MAX_OWN)..];
    let kept = |index: usize| {
        index + INNERMOST >= stack.len()
            || Some(index) == blamed
            || Some(&index) == own.first()
            || inner_own.contains(&index)
    };

    let mut label = "Stack";
    let mut line = |text: String| page.field_line(std::mem::take(&mut label), &text);
    let indexes: Vec<_> = (0..stack.len()).collect();
    for run in indexes.chunk_by(|&left, &right| !kept(left) && !kept(right)) {
        match *run {
            [index] if Some(index) == blamed => {
                line(format!("> {}", without_templates(&stack[index].label())));
                if let Some(source) = &stack[index].source {
                    line(format!(">     {}", source.trim().replace('\t', " ")));
                }
            }
            [index] => line(format!("  {}", without_templates(&stack[index].label()))),
            _ if run.iter().any(|&index| is_own(&stack[index])) => {
                line(format!("  ... {} frames", run.len()));
            }
            _ => line(format!("  ... {} library and runtime frames", run.len())),
        }
    }
}
