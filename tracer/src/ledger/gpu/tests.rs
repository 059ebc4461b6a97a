//! The orders of calls that a running job cannot be made to produce on demand.

use super::{CudaOperation::*, *};
use crate::model::ProcessId;

const CAPTURE_INVALIDATED: u32 = 901;

#[derive(Default)]
struct Books {
    gpu: Gpu,
    totals: Totals,
    levels: BTreeMap<Layer, u64>,
}

fn call(thread: u32, operation: CudaOperation, given: &[u64]) -> CudaCall {
    let arguments = std::array::from_fn(|at| given.get(at).copied().unwrap_or(0));
    CudaCall { operation, in_driver: true, thread, arguments }
}

impl Books {
    fn leave(&mut self, call: &CudaCall, status: u32, results: [u64; 2]) -> CudaOutcome {
        self.gpu.leave(&mut self.totals, call, status, results, StackId(0))
    }

    /// A whole call by the first thread that succeeds with `result`.
    fn driver(&mut self, operation: CudaOperation, given: &[u64], result: u64) {
        let call = call(1, operation, given);
        self.gpu.enter(&call);
        self.leave(&call, 0, [result, 0]);
    }

    fn runtime(&mut self, operation: CudaOperation, given: &[u64]) {
        self.leave(&CudaCall { in_driver: false, ..call(1, operation, given) }, 0, [0, 0]);
    }

    fn live(&mut self) -> Vec<(Layer, u64)> {
        let mut changes = Vec::new();
        self.totals.take_changes(ProcessId(0), &mut changes);
        self.levels.extend(changes.iter().map(|level| (level.site.layer, level.bytes)));
        self.levels.clone().into_iter().filter(|(_, bytes)| *bytes > 0).collect()
    }
}

const UNKNOWN: Layer = Layer::Driver(None);

#[test]
fn an_address_may_be_reused_before_its_free_returns() {
    let mut books = Books::default();
    books.driver(Allocate, &[0, 100], 0x1000);
    let free = call(2, Free, &[0x1000]);
    books.gpu.enter(&free);
    books.driver(Allocate, &[0, 7], 0x1000);
    books.leave(&free, 0, [0, 0]);
    assert_eq!(books.live(), [(UNKNOWN, 7)]);
}

#[test]
fn a_handle_may_be_reused_before_its_release_returns() {
    let mut books = Books::default();
    books.driver(Create, &[0, 100], 9);
    let release = call(2, ReleaseHandle, &[9]);
    books.gpu.enter(&release);
    books.driver(Create, &[0, 7], 9);
    books.leave(&release, 0, [0, 0]);
    assert_eq!(books.live(), [(UNKNOWN, 7)]);
    books.driver(ReleaseHandle, &[9], 0);
    assert_eq!(books.live(), []);
}

#[test]
fn a_failure_that_the_runtime_passes_on_is_one_failure() {
    let (mut books, request) = (Books::default(), call(1, Allocate, &[0, 100]));
    let outcomes = [true, false, false]
        .map(|in_driver| books.leave(&CudaCall { in_driver, ..request }, OUT_OF_MEMORY, [0, 0]));
    let failure = CudaOutcome::OutOfMemory { device: None, requested: 100 };
    assert_eq!(outcomes, [failure, CudaOutcome::Other, failure]);
}

#[test]
fn a_release_frees_nothing_when_earlier_retains_were_not_seen() {
    let mut books = Books::default();
    books.gpu.set_seen_from_start(true);
    books.driver(SetContext, &[0xc0], 0);
    books.driver(RetainPrimary, &[0, 1], 0xc0);
    books.driver(Allocate, &[0, 100], 0x1000);
    books.driver(ReleasePrimary, &[1], 0);
    assert_eq!(books.live(), [(Layer::Driver(Some(1)), 100)]);
}

#[test]
fn the_runtime_names_the_device_of_a_context_from_before_the_trace() {
    let mut books = Books::default();
    books.driver(SetContext, &[0xc0], 0);
    books.runtime(SetDevice, &[1]);
    books.driver(Allocate, &[0, 100], 0x1000);
    assert_eq!(books.live(), [(Layer::Driver(Some(1)), 100)]);
    // This time the change of context is not seen, and the old one keeps its device.
    books.runtime(SetDevice, &[0]);
    books.driver(Allocate, &[0, 7], 0x2000);
    books.driver(ResetPrimary, &[1], 0);
    assert_eq!(books.live(), [(Layer::Driver(Some(0)), 7)]);
}

#[test]
fn a_device_reset_spares_a_context_that_the_program_made() {
    let mut books = Books::default();
    books.driver(CreateContext(2), &[0, 0, 1], 0xc0);
    books.driver(Allocate, &[0, 100], 0x1000);
    books.runtime(ResetDevice, &[]);
    books.driver(ResetPrimary, &[1], 0);
    assert_eq!(books.live(), [(Layer::Driver(Some(1)), 100)]);
}

#[test]
fn a_capture_that_ends_in_an_error_has_ended() {
    let mut books = Books::default();
    books.driver(BeginCapture, &[0x50], 0);
    books.leave(&call(1, EndCapture, &[0x50]), CAPTURE_INVALIDATED, [0, 0]);
    books.driver(AllocateAsync, &[0, 100, 0x50], 0x1000);
    assert_eq!(books.live(), [(UNKNOWN, 100)]);
}
