//! `uprobe_multi` links, which aya 0.14 cannot make.
//!
//! One link holds all of a library's probes, and links close side by side. Classic uprobes close
//! one at a time under a global lock, at a tenth of a second each.

use std::{
    collections::HashSet,
    ffi::CString,
    io,
    os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd},
};

use aya::{Ebpf, maps::MapData};
use aya_obj::{
    Object,
    generated::{bpf_attach_type, bpf_attr, bpf_cmd, bpf_prog_type},
};

use super::{Point, map_data, side_by_side};

const ATTACH_TYPE: u32 = bpf_attach_type::BPF_TRACE_UPROBE_MULTI as u32;
const ON_RETURN: u32 = 1;
const PROGRAM_ARRAY: &str = "NO_PROGRAMS";

/// The two uprobe programs, loaded for this kind of link.
pub struct Programs {
    enter: OwnedFd,
    leave: OwnedFd,
}

impl Programs {
    /// The probes' code, made to use the maps of `bpf`, and the one map that is its own.
    pub fn relocate(bpf: &Ebpf) -> Option<(Object, MapData)> {
        if std::env::var_os("MEMCREEP_CLASSIC_UPROBES").is_some() {
            return None;
        }
        let mut object = Object::parse(memcreep_ebpf::object()).ok()?;
        let maps = std::mem::take(&mut object.maps);
        let sections: HashSet<_> = object.functions.keys().map(|(section, _)| *section).collect();
        // An array of programs serves one kind of link, and classic uprobes may be needed too.
        let programs =
            MapData::create(maps.get(PROGRAM_ARRAY)?.clone(), PROGRAM_ARRAY, None).ok()?;
        let descriptors = maps.iter().filter_map(|(name, map)| {
            let data = if name == PROGRAM_ARRAY { &programs } else { map_data(bpf.map(name)?)? };
            Some((name.as_str(), data.fd().as_fd().as_raw_fd(), map))
        });
        object.relocate_maps(descriptors, &sections).ok()?;
        object.relocate_calls(&sections).ok()?;
        Some((object, programs))
    }

    /// `None` where the kernel has no such links, or has the early ones that see a single thread.
    pub fn load(object: &Object) -> Option<Self> {
        let (enter, leave) = side_by_side(|| load(object, "enter"), || load(object, "leave"));
        let programs = Self { enter: enter?, leave: leave? };
        // "/" is no file to probe, and the kernel says so if it knows these links at all. Kernels
        // that filter by process also refuse a negative PID, before they look at the path.
        let point = [Point { file_offset: 0, cookie: memcreep_ebpf::Cookie(0) }];
        let error = |pid| programs.link("/", pid, &point, false).err()?.raw_os_error();
        (error(0) == Some(libc::EBADF) && error(u32::MAX) == Some(libc::EINVAL)).then_some(programs)
    }

    /// The probes go in, in the order given, for this process alone.
    pub fn link(
        &self,
        path: &str,
        pid: u32,
        points: &[Point],
        on_return: bool,
    ) -> io::Result<OwnedFd> {
        let path = CString::new(path)?;
        let offsets: Vec<u64> = points.iter().map(|point| point.file_offset).collect();
        let cookies: Vec<u64> = points.iter().map(|point| point.cookie.0).collect();
        let program = if on_return { &self.leave } else { &self.enter };
        let mut attributes = empty_attributes();
        // SAFETY: the union is all zeros, which is a value of each of its members.
        let create = unsafe { &mut attributes.link_create };
        create.__bindgen_anon_1.prog_fd = program.as_raw_fd() as u32;
        create.attach_type = ATTACH_TYPE;
        // SAFETY: as above.
        let multi = unsafe { &mut create.__bindgen_anon_3.uprobe_multi };
        (multi.path, multi.pid, multi.cnt) = (path.as_ptr() as u64, pid, points.len() as u32);
        (multi.offsets, multi.cookies) = (offsets.as_ptr() as u64, cookies.as_ptr() as u64);
        multi.flags = if on_return { ON_RETURN } else { 0 };
        // SAFETY: the path and both arrays outlive the call, and the arrays have `cnt` entries.
        unsafe { bpf(bpf_cmd::BPF_LINK_CREATE, &mut attributes) }
    }
}

fn load(object: &Object, name: &str) -> Option<OwnedFd> {
    let program = object.programs.get(name)?;
    let instructions = &object.functions.get(&program.function_key())?.instructions;
    let mut attributes = empty_attributes();
    // SAFETY: the union is all zeros, which is a value of each of its members.
    let load = unsafe { &mut attributes.__bindgen_anon_3 };
    load.prog_type = bpf_prog_type::BPF_PROG_TYPE_KPROBE as u32;
    load.expected_attach_type = ATTACH_TYPE;
    (load.insns, load.insn_cnt) = (instructions.as_ptr() as u64, instructions.len() as u32);
    load.license = program.license.as_ptr() as u64;
    load.prog_name.iter_mut().zip(name.bytes()).for_each(|(to, byte)| *to = byte as _);
    // SAFETY: the instructions and the licence outlive the call.
    unsafe { bpf(bpf_cmd::BPF_PROG_LOAD, &mut attributes) }.ok()
}

fn empty_attributes() -> bpf_attr {
    // SAFETY: it is a union of structs of integers.
    unsafe { std::mem::zeroed() }
}

/// # Safety
/// The command must return a descriptor, and every address in `attributes` must be valid for it.
unsafe fn bpf(command: bpf_cmd, attributes: &mut bpf_attr) -> io::Result<OwnedFd> {
    let size = size_of::<bpf_attr>();
    // SAFETY: the caller's promise.
    match unsafe { libc::syscall(libc::SYS_bpf, command as u32, &raw mut *attributes, size) } {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        descriptor => Ok(unsafe { OwnedFd::from_raw_fd(descriptor as i32) }),
    }
}
