//! Reading another process's memory.

use std::io;

/// An address space that can be read.
pub trait ReadMemory {
    /// Fills all of `into`, or fails.
    fn read(&self, address: u64, into: &mut [u8]) -> io::Result<()>;

    /// The little-endian word at `address`.
    fn read_u64(&self, address: u64) -> io::Result<u64> {
        let mut word = [0; 8];
        self.read(address, &mut word)?;
        Ok(u64::from_le_bytes(word))
    }
}

/// The memory of the process or thread with this id. Reading it neither stops the process nor
/// holds a descriptor.
#[derive(Clone, Copy, Debug)]
pub struct ProcessMemory(pub u32);

impl ReadMemory for ProcessMemory {
    fn read(&self, address: u64, into: &mut [u8]) -> io::Result<()> {
        let pid = libc::pid_t::try_from(self.0).map_err(|_| io::ErrorKind::InvalidInput)?;
        let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
        let remote = libc::iovec {
            iov_base: std::ptr::without_provenance_mut(address as usize),
            iov_len: into.len(),
        };
        // SAFETY: the kernel writes only to `local`, which is exactly the borrowed buffer, and it
        // checks `remote` itself.
        let count = unsafe { libc::process_vm_readv(pid, &local, 1, &remote, 1, 0) };
        match usize::try_from(count) {
            Ok(count) if count == into.len() => Ok(()),
            Ok(_) => Err(io::ErrorKind::UnexpectedEof.into()),
            Err(_) => Err(io::Error::last_os_error()),
        }
    }
}
