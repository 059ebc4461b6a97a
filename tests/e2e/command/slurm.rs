//! `srun memcreep run`, on a real one-node Slurm.

use super::*;

#[test]
fn under_srun_the_job_gets_the_schedulers_signals_and_gives_its_status() {
    need!(root());
    let slurm = need!(tool("slurm"));
    let scratch = Scratch::new();
    scratch.compile("signals.c", "");
    let script = r#"mkfifo input
        srun "$MEMCREEP" run -o job-%h.mcr -- ./signals < input &
        exec 3> input
        while read signal; do scancel --signal=$signal 1.0; done
        exec 3>&-
        wait $!"#;
    let mut cluster = Command::new("unshare");
    cluster.args(["--mount", "--net", "sh"]).arg(job_file("slurm.sh")).args(["sh", "-c", script]);
    cluster.env("SLURM", slurm).env("MEMCREEP", memcreep_path()).current_dir(scratch.folder());
    let mut cluster = start(&mut cluster);
    for (name, number) in [("USR1", 10), ("TERM", 15), ("USR2", 12)] {
        cluster.send_line(name);
        cluster.expect_line(&format!("got {number}"));
    }
    let output = cluster.wait();
    assert_eq!(
        (output.status.code(), &*output.stdout),
        (Some(9), "ready\ngot 10\ngot 15\ngot 12\n")
    );

    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let report = Recording { path: scratch.path(&format!("job-{host}.mcr")) }.report();
    let job = report["processes"].as_array().unwrap().last().unwrap();
    assert!(job["command"] == "./signals" && job["rank"] == 0, "{report:#}");
}
