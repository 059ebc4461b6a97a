//! The answer in a sentence or two.

use std::sync::Arc;

use crate::model::{
    Confidence, Ending, Frame, Kind, Language, Memory, Origin, Outlook, Row, Snapshot,
    units::{duration, size},
};

pub fn headline(snapshot: &Snapshot) -> String {
    let mut sentences = Vec::new();
    let mut processes = snapshot.processes.iter();
    if let Some(killed) = processes.find(|process| process.ending == Some(Ending::OutOfMemory)) {
        let host = snapshot.nodes.first().map(|_| format!(" on {}", killed.host));
        let (pid, host) = (killed.pid, host.unwrap_or_default());
        sentences.push(format!("The kernel killed PID {pid}{host}: it ran out of memory."));
    }
    if let Some(failure) = snapshot.gpu_failures.last() {
        let asker = &failure.asked_by;
        let line = asker.blamed.and_then(|index| asker.stack.get(index));
        let line = line.map_or_else(|| format!("PID {}", failure.pid), |frame| frame.label());
        sentences.push(format!(
            "The GPU ran out of memory when {line} asked for {}.",
            size(asker.bytes)
        ));
    }
    let span = duration(snapshot.seconds);
    let first = snapshot.findings().next();
    sentences.push(match (snapshot.outlook, first) {
        (Outlook::TooEarly, Some(row)) if !row.stack.is_empty() => {
            format!(
                "It is too early to tell: after {span}, {} has grown, and may or may not go on.",
                row.label()
            )
        }
        (Outlook::TooEarly, _) => {
            format!("It is too early to tell: {span} of the job has been traced.")
        }
        (Outlook::Growing, Some(row)) => finding(row),
        (_, Some(row)) if row.rate.per_second > 0.0 => format!("Nothing leaks. {}", finding(row)),
        (_, Some(row)) => {
            format!("Nothing is growing any more, in {span} of tracing. {}", finding(row))
        }
        (_, None) => format!("Nothing is growing, in {span} of tracing."),
    });
    sentences.join(" ")
}

/// The blamed line and, if that is native, the user's Python line that led to it.
fn place(row: &Row) -> String {
    let is_script =
        |frame: &&Arc<Frame>| (frame.language, frame.origin) == (Language::Python, Origin::User);
    let script =
        row.stack.iter().rfind(is_script).filter(|frame| Some(&***frame) != row.blamed_frame());
    match script.and_then(|frame| frame.place()) {
        Some(caller) => format!("{} (under {caller})", row.label()),
        None => row.label(),
    }
}

fn finding(row: &Row) -> String {
    let (line, rate) = (place(row), size(row.rate.per_epoch as u64));
    let memory = match row.memory {
        Memory::Host => "",
        Memory::Gpu => " of GPU memory",
        Memory::Pinned => " of pinned memory",
    };
    let held = size(row.live_bytes);
    let Some(verdict) = &row.verdict else { return String::new() };
    let is_growing = row.rate.per_second > 0.0;
    match verdict.kind {
        Kind::Leak if row.stack.is_empty() => {
            format!("The job gains {rate}{memory} per epoch, and no stack says where.")
        }
        Kind::Leak if verdict.confidence == Confidence::Low => {
            format!("The job gains {rate}{memory} per epoch, perhaps at {line}.")
        }
        Kind::Leak => format!("{line} leaks {rate}{memory} per epoch."),
        Kind::CopyOnWrite if is_growing => {
            format!("Forked processes un-share {rate} per epoch at {line}.")
        }
        Kind::CopyOnWrite => format!("Forked processes have un-shared {held} at {line}."),
        Kind::Fragmentation => {
            format!("The heap fragments by {rate} per epoch, while live bytes do not grow.")
        }
        Kind::FirstTouch if is_growing => {
            format!("{line} fills {rate} per epoch of memory that was allocated earlier.")
        }
        Kind::FirstTouch => {
            format!("{line} has filled {held} of memory that was allocated earlier.")
        }
        Kind::Pool if row.stack.is_empty() => {
            format!("A GPU pool holds {held}, most of it unused.")
        }
        Kind::Pool => {
            format!("A GPU pool holds {held}, most of it unused, since a peak at {line}.")
        }
        Kind::Plateau if verdict.alarm => format!("{line} is levelling off, but above the limit."),
        _ if row.stack.is_empty() => format!("The job has risen to {held}{memory}."),
        Kind::Plateau => format!("{line} levels off near {held}{memory}."),
        Kind::Step => format!("{line} jumped, and stays at {held}{memory}."),
    }
}
