//! The support code keeps the promises that the other tests lean on.

use crate::support::*;

#[test]
fn a_dropped_job_takes_its_children_with_it() {
    let script = "read word; sleep 600 & echo $word $!; wait";
    let mut job = Process::spawn(Command::new("sh").args(["-c", script]));
    job.send_line("child");
    let child = job.expect_line("child").split_once(' ').unwrap().1.parse().unwrap();
    let is_alive = || procfs::process::Process::new(child).is_ok_and(|child| child.is_alive());
    assert!(is_alive());
    drop(job);
    wait_until("the child to die", || (!is_alive()).then_some(()));
}

#[test]
fn folded_stacks_match_whole_names_in_order() {
    let folded = Folded("main (a.py:1);f(int);g 1\nmain;g;f 20\nmain;fg 300\n".into());
    assert_eq!(folded.bytes(&["f"]), 21);
    assert_eq!(folded.bytes(&["main", "f", "g"]), 1);
    assert_eq!(folded.bytes(&[]), 321);
}
