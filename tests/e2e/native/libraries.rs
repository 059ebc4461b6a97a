//! Libraries that come late, or whose files do not stay.

use std::fs;

use super::*;

#[test]
fn libraries_that_are_replaced_deleted_or_loaded_late_are_probed_and_named() {
    need!(root());
    let scratch = Scratch::new();
    let [early, late, impostor] = ["early", "late", "impostor"].map(|name| {
        let flags = format!("-shared -fPIC -Wl,-Bsymbolic -DNAME=in_{name}_library");
        scratch.compile_as("plugin.c", &format!("lib{name}.so"), &flags)
    });
    let host = scratch.compile("plugin_host.c", "");
    let mut job = start(Command::new(&host).arg(&early).arg(&late));
    fs::rename(impostor, early).unwrap();
    fs::remove_file(host).unwrap();
    let trace = scratch.attach(&job, EXACT);
    advance(&mut job, "changed");
    fs::remove_file(late).unwrap();
    trace.mark("loaded");
    advance(&mut job, "done");
    let folded = check_claims(&trace.stop(), job);
    assert_eq!(folded.bytes(&["main", "work", "malloc"]), 2 * 4321, "{}", folded.0);
}
