//! Reads the records that the probes write.

use memcreep_ebpf::{PythonFrame, Record, StackHead};
use zerocopy::FromBytes;

/// A thread's stack at the moment of a record. It is unwound at once and never stored.
#[derive(Clone, Copy)]
pub struct StackCopy<'a> {
    pub head: &'a StackHead,
    /// Innermost first.
    pub python: &'a [PythonFrame],
    bytes: &'a [u8],
}

/// A record and the bytes that follow it.
pub fn split(bytes: &[u8]) -> Option<(&Record, &[u8])> {
    Record::ref_from_prefix(bytes).ok()
}

impl<'a> StackCopy<'a> {
    /// `None` for a record that had to be sent without its stack.
    pub fn parse(rest: &'a [u8]) -> Option<Self> {
        let (head, rest) = StackHead::ref_from_prefix(rest).ok()?;
        let count = head.python_frames as usize;
        let (python, _) = <[PythonFrame]>::ref_from_prefix_with_elems(rest, count).ok()?;
        let bytes = rest.get(head.stack_offset as usize..)?.get(..head.stack_bytes as usize)?;
        Some(Self { head, python, bytes })
    }

    fn raw_word(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.checked_sub(self.head.base)?).ok()?;
        Some(u64::from_ne_bytes(*self.bytes.get(offset..)?.first_chunk()?))
    }

    /// The word at an address, as it was before any return probe replaced it.
    pub fn word(&self, address: u64) -> Option<u64> {
        let word = self.raw_word(address)?;
        if !is_trampoline(word) {
            return Some(word);
        }
        let call = self.head.open_calls.iter().find(|[at, _]| *at == address);
        Some(call.map_or(word, |[_, return_address]| *return_address))
    }

    /// Whether the thread is inside a probed call of this slot.
    pub fn is_inside(&self, slot: u8) -> bool {
        self.head.open_calls.get(usize::from(slot)).is_some_and(|[at, return_address]| {
            *at >= self.head.sp && self.word(*at) == Some(*return_address)
        })
    }
}

/// The kernel's return trampoline starts a page.
fn is_trampoline(word: u64) -> bool {
    word != 0 && word.is_multiple_of(4096)
}
