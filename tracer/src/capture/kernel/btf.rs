//! Finds kernel structure offsets in the running kernel's own description of itself.

use anyhow::{Context, Result, anyhow};
use btf_rs::{Btf, Type};
use memcreep_ebpf::KernelLayout;

pub const PATH: &str = "/sys/kernel/btf/vmlinux";

pub fn layout() -> Result<KernelLayout> {
    // `Btf::from_file` would make a system call for every name.
    let bytes = std::fs::read(PATH).with_context(|| format!("cannot read {PATH}"))?;
    let btf = Btf::from_bytes(&bytes).map_err(|error| anyhow!("cannot read {PATH}: {error}"))?;
    let at = |structure: &str, path: &str| {
        let types = btf.resolve_types_by_name(structure).unwrap_or_default();
        let path: Vec<_> = path.split('.').collect();
        let offset = types.iter().find_map(|candidate| offset(&btf, candidate, &path));
        offset.with_context(|| format!("this kernel has no {structure}.{}", path.join(".")))
    };
    Ok(KernelLayout {
        task_mm: at("task_struct", "mm")?,
        task_tgid: at("task_struct", "tgid")?,
        task_signal: at("task_struct", "signal")?,
        task_files: at("task_struct", "files")?,
        task_exit_code: at("task_struct", "exit_code")?,
        task_group_leader: at("task_struct", "group_leader")?,
        task_thread_pid: at("task_struct", "thread_pid")?,
        task_fsbase: at("task_struct", "thread.fsbase")?,
        mm_start_stack: at("mm_struct", "start_stack")?,
        mm_start_brk: at("mm_struct", "start_brk")?,
        signal_live: at("signal_struct", "live")?,
        signal_oom_mm: at("signal_struct", "oom_mm")?,
        signal_group_exit_code: at("signal_struct", "group_exit_code")?,
        pid_level: at("pid", "level")?,
        pid_numbers: at("pid", "numbers")?,
        pid_namespace_inum: at("pid_namespace", "ns.inum")?,
        files_fdt: at("files_struct", "fdt")?,
        fdtable_fd: at("fdtable", "fd")?,
        file_inode: at("file", "f_inode")?,
        inode_sb: at("inode", "i_sb")?,
        super_block_magic: at("super_block", "s_magic")?,
        padding: 0,
    })
}

/// Follows named members, and looks inside unnamed ones.
fn offset(btf: &Btf, within: &Type, path: &[&str]) -> Option<u32> {
    let Some((first, rest)) = path.split_first() else { return Some(0) };
    let (Type::Struct(structure) | Type::Union(structure)) = within else { return None };
    structure.members.iter().find_map(|member| {
        let name = btf.resolve_name(member).unwrap_or_default();
        let path = match name.as_str() {
            "" => path,
            name if name == *first => rest,
            _ => return None,
        };
        Some(member.bit_offset() / 8 + offset(btf, &btf.resolve_chained_type(member).ok()?, path)?)
    })
}
