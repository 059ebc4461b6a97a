//! Random rounds of a test: a few with fixed seeds, or under `cargo xtask fuzz` as many as fit.

use std::time::{Duration, Instant};
use std::{env, panic};

use rand::{SeedableRng, rngs::StdRng};

/// No input that a round can make deserves this long.
const SLOWEST_ROUND: Duration = Duration::from_secs(60);

/// A round depends only on its seed, so `MEMCREEP_FUZZ_SEED` repeats one that failed.
pub fn rounds(quick: u64, mut round: impl FnMut(&mut StdRng)) {
    let setting = |name| env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let (first, start) = (setting("MEMCREEP_FUZZ_SEED").unwrap_or(0), Instant::now());
    let seconds = setting("MEMCREEP_FUZZ_SECONDS").unwrap_or(0);
    let mut done = 0;
    while done < quick || start.elapsed().as_secs() < seconds {
        let (seed, began) = (first.wrapping_add(done), Instant::now());
        let run = panic::AssertUnwindSafe(|| round(&mut StdRng::seed_from_u64(seed)));
        assert!(panic::catch_unwind(run).is_ok(), "failed with MEMCREEP_FUZZ_SEED={seed}");
        assert!(began.elapsed() < SLOWEST_ROUND, "slow with MEMCREEP_FUZZ_SEED={seed}");
        done += 1;
    }
    println!("{done} rounds from seed {first}");
}
