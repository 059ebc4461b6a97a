//! The two functions through which PyTorch's caching allocator tells its profiler what it does.

use memcreep_ebpf::{Cookie, Record, kind, loss, shape};

use crate::{blocks, ring, task::Current};

/// `c10::DeviceType::CUDA`, which is the low byte of a `c10::Device`.
const CUDA: u8 = 1;

/// Every call is reported, for its totals. Only sampled allocations carry a stack, and for those
/// and for failures it fills in `record` and returns true.
#[inline(never)]
pub fn report(
    current: &Current,
    cookie: Cookie,
    arguments: &[u64; 5],
    record: &mut Record,
) -> bool {
    let failed = cookie.shape() == shape::TENSOR_FAILURE;
    let device = if failed { arguments[3] } else { arguments[4] };
    if device as u8 != CUDA {
        return false;
    }
    let settings = current.settings;
    *record = current.record(kind::TENSOR_FAILED, *arguments);
    (record.slot, record.function) = (cookie.slot(), cookie.function());
    if !failed {
        let size = arguments[1];
        record.kind = kind::TENSOR;
        if size as i64 > 0 {
            record.values[5] = blocks::sample(settings, settings.sample_bytes, size);
        }
        if record.values[5] == 0 {
            ring::send(settings, record, loss::FREES);
            return false;
        }
    }
    true
}
