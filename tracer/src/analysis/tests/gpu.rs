//! Framework pools whose probes do not stay on, and the pairing of devices with GPUs.

use super::story::*;
use crate::model::*;

const DEVICE: Device = Some(0);
const RESERVED: u64 = 4000 * MIB;

fn pool(story: &mut Story, floor: u64, peak: u64) {
    let (process, device, reserved) = (MAIN, DEVICE, RESERVED);
    story.tick.pools.push(Pool { process, device, allocated: floor, reserved, floor, peak });
}

/// A job that keeps 1 MiB a tick, with tensor probes on for 2 s in every `cycle` ticks.
fn leak_in_windows(cycle: u64) -> Story {
    let mut story = Story::new();
    story.window(MAIN, Probes::Tensors, true);
    story.epochs(40, |story, tick| {
        if matches!(tick % cycle, 0 | 20) {
            story.window(MAIN, Probes::Tensors, tick % cycle == 0);
        }
        if let open_for @ ..20 = tick % cycle {
            story.level(Layer::Tensor(DEVICE), "keep", open_for * MIB);
            story.level(Layer::Tensor(DEVICE), "forward", noise(tick, 900) * MIB);
            pool(story, (500 + tick) * MIB, (1500 + tick) * MIB);
        }
        story.resident(0);
    });
    story
}

#[test]
fn the_pools_total_gives_the_rate_and_windows_the_line() {
    assert_near(leak_in_windows(50).only(Kind::Leak, true, "keep").rate.per_epoch, 10 * MIB);
}

#[test]
fn a_pool_that_was_hardly_seen_gets_no_verdict() {
    let story = leak_in_windows(1000);
    assert_eq!(story.verdicts(), []);
    let snapshot = story.analysis.snapshot();
    assert_eq!(snapshot.outlook, Outlook::TooEarly);
    assert!(snapshot.notes.iter().any(|note| note.contains("Tensors")), "{:?}", snapshot.notes);
}

/// A job that fills its pool at once, keeps `kept` of it, and then does nothing.
fn idle_job(kept: u64) -> Story {
    let mut story = Story::new();
    story.window(MAIN, Probes::Tensors, true);
    story.level(Layer::Driver(DEVICE), "weights", kept);
    story.level(Layer::Tensor(DEVICE), "weights", kept);
    story.level(Layer::Driver(DEVICE), "warm_up", RESERVED - kept);
    pool(&mut story, kept, RESERVED);
    story.pass();
    story.epochs(20, |story, _| story.resident(0));
    story
}

#[test]
fn a_pool_that_does_not_change_is_judged_by_what_stays_in_it() {
    assert_eq!(idle_job(3000 * MIB).verdicts(), []);
    let row = idle_job(900 * MIB).only(Kind::Pool, false, "warm_up");
    assert!(evidence(&row).contains("900 MiB"), "{}", evidence(&row));
}

#[test]
fn a_stray_context_on_another_gpu_is_not_taken_for_the_pools() {
    let mut story = Story::new();
    pool(&mut story, MIB, MIB);
    for (index, bytes) in [(0, 300 * MIB), (3, RESERVED + 300 * MIB)] {
        let (uuid, name, capacity, used) = Default::default();
        let processes = vec![(MAIN, Some(bytes))];
        story.tick.gpus.push(GpuReading { index, uuid, name, capacity, used, processes });
    }
    story.pass();
    let uses = story.analysis.snapshot().gpu_use;
    let uses: Vec<_> = uses.iter().map(|gpu| (gpu.device, gpu.nvml_bytes)).collect();
    assert_eq!(uses, [(DEVICE, Some(RESERVED + 300 * MIB)), (None, Some(300 * MIB))]);
}
