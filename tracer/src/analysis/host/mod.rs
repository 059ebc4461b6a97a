//! Verdicts on host memory.
//!
//! `blocks` judges the lines that are seen whole. `heap` and `objects` judge pools whose owners
//! are seen only at times, `pages` what is resident without being allocated, and `resident`
//! holds all of them against what the kernel counts. `growth` adds them up.

mod children;
mod containers;
mod growth;
mod heap;
mod objects;
mod pages;
mod resident;

pub use self::growth::growth;
use super::{blocks, bundle::Member, finding::Finding, view::View};
use crate::model::{Layer, Probes};

/// The sites that are seen whole, and never hold the same byte.
pub fn whole_sites<'a>(view: &View<'a>) -> Vec<Member<'a>> {
    let mut members = view.unbroken(Probes::Heap);
    members.extend(view.gapped(Probes::Heap, Layer::Chunk));
    members.extend(view.members(|layer| matches!(layer, Layer::Mapping | Layer::Shared)));
    members
}

pub fn findings(view: &View<'_>) -> Vec<Finding> {
    let mut findings = blocks::findings(view, whole_sites(view), view.host_bytes());
    findings.extend(heap::gapped(view));
    findings.extend(objects::findings(view));
    findings.extend(pages::first_touch(view, &findings));
    containers::join(view, &mut findings);
    findings.extend(pages::own_heap(view, &findings));
    resident::drop_unreal(view, &mut findings);
    findings.extend(pages::copy_on_write(view, &findings));
    findings.extend(heap::fragmentation(view, &findings));
    children::join(view, &mut findings);
    findings.extend(resident::unexplained(view, &findings));
    resident::note_unwritten(view, &mut findings);
    resident::sound_alarms(view, &mut findings);
    findings
}
