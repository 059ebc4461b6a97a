//! Which device and context a call concerns. Few calls name theirs, so it is followed from the
//! calls that make and switch contexts, streams and pools.

use rustc_hash::{FxHashMap, FxHashSet};

use super::call::{CudaCall, CudaOperation, layer_of};
use crate::model::{Device, Layer};

/// `CU_STREAM_PER_THREAD`. It and the handles below it name a default stream.
const LAST_DEFAULT_STREAM: u64 = 2;

/// What frees an allocation by going away.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Owner {
    Context(u64),
    /// The primary context of a device, when only the runtime's calls say which.
    Primary(Device),
    Nothing,
}

#[derive(Default)]
struct Thread {
    contexts: Vec<u64>,
    /// The runtime's choice, while no context is known.
    device: Device,
}

#[derive(Clone, Copy, Eq, Hash, PartialEq)]
enum Stream {
    DefaultOfThread(u32),
    Made(u64),
}

impl Stream {
    fn new(handle: u64, thread: u32) -> Self {
        if handle <= LAST_DEFAULT_STREAM {
            Self::DefaultOfThread(thread)
        } else {
            Self::Made(handle)
        }
    }
}

#[derive(Default)]
pub struct Contexts {
    threads: FxHashMap<u32, Thread>,
    devices: FxHashMap<u64, u8>,
    /// The contexts that are known not to be primary.
    created: FxHashSet<u64>,
    /// By device, how often its primary context has been retained.
    retained: FxHashMap<u8, u32>,
    streams: FxHashMap<u64, Device>,
    capturing: FxHashSet<Stream>,
    pools: FxHashMap<u64, Layer>,
    /// Whether the driver was traced from before its first call, so that counts are whole.
    pub seen_from_start: bool,
}

impl Contexts {
    pub fn current(&self, thread: u32) -> (Owner, Device) {
        let Some(thread) = self.threads.get(&thread) else { return (Owner::Primary(None), None) };
        match thread.contexts.last() {
            Some(context) => (Owner::Context(*context), self.devices.get(context).copied()),
            None => (Owner::Primary(thread.device), thread.device),
        }
    }

    pub fn stream_device(&self, stream: u64, thread: u32) -> Device {
        match Stream::new(stream, thread) {
            Stream::DefaultOfThread(_) => self.current(thread).1,
            Stream::Made(handle) => *self.streams.get(&handle)?,
        }
    }

    pub fn pool_layer(&self, pool: u64) -> Layer {
        self.pools.get(&pool).copied().unwrap_or(Layer::Driver(None))
    }

    pub fn is_capturing(&self, stream: u64, thread: u32) -> bool {
        self.capturing.contains(&Stream::new(stream, thread))
    }

    /// Follows a call that has returned. Returns the owners that it has done away with.
    pub fn follow(&mut self, call: &CudaCall, succeeded: bool, results: [u64; 2]) -> Vec<Owner> {
        let ([first, second, ..], [made, location]) = (call.arguments, results);
        let (owner, device) = self.current(call.thread);
        let thread = self.threads.entry(call.thread).or_default();
        if matches!(call.operation, CudaOperation::SetContext | CudaOperation::PushContext) {
            // A context that was not seen being made shows that the probes went in too late.
            self.seen_from_start &= first == 0 || self.devices.contains_key(&first);
        }
        match call.operation {
            // A capture that has gone wrong ends too, with an error.
            CudaOperation::EndCapture => {
                _ = self.capturing.remove(&Stream::new(first, call.thread))
            }
            _ if !succeeded => {}
            CudaOperation::BeginCapture => {
                _ = self.capturing.insert(Stream::new(first, call.thread))
            }
            CudaOperation::CreateStream => {
                self.streams.insert(made, device);
                self.capturing.remove(&Stream::Made(made));
            }
            CudaOperation::CreatePool => _ = self.pools.insert(made, layer_of(location)),
            CudaOperation::GetPool => {
                _ = self.pools.insert(made, Layer::Driver(Some(second as u8)))
            }
            CudaOperation::SetContext => {
                thread.contexts.pop();
                thread.contexts.extend((first != 0).then_some(first));
                thread.device = None;
            }
            CudaOperation::PushContext => thread.contexts.push(first),
            CudaOperation::PopContext => _ = thread.contexts.pop(),
            CudaOperation::SetDevice => {
                // The device's primary context is now current, even if that was not seen.
                let is_other = device.is_some_and(|device| device != first as u8);
                thread.contexts.pop_if(|context| is_other || self.created.contains(context));
                self.devices.extend(
                    thread
                        .contexts
                        .last()
                        .filter(|_| device.is_none())
                        .map(|context| (*context, first as u8)),
                );
                thread.device = Some(first as u8);
            }
            CudaOperation::CreateContext(position) => {
                thread.contexts.push(made);
                self.created.insert(made);
                self.devices.extend(call.arguments.get(position).map(|at| (made, *at as u8)));
            }
            CudaOperation::DestroyContext => {
                thread.contexts.pop_if(|context| *context == first);
                self.created.remove(&first);
                self.devices.remove(&first);
                return vec![Owner::Context(first)];
            }
            CudaOperation::RetainPrimary => {
                self.devices.insert(made, second as u8);
                let count = self.retained.entry(second as u8).or_default();
                *count = count.saturating_add(1);
            }
            CudaOperation::ReleasePrimary => {
                if let Some(count @ 1..) = self.retained.get_mut(&(first as u8)) {
                    *count -= 1;
                    if *count == 0 && self.seen_from_start {
                        return self.primary(first as u8);
                    }
                }
            }
            CudaOperation::ResetPrimary => return self.primary(first as u8),
            CudaOperation::ResetDevice => match owner {
                // The runtime leaves a context that the program made itself as it is.
                Owner::Context(context) if self.created.contains(&context) => {}
                _ => return device.map_or_else(|| vec![owner], |device| self.primary(device)),
            },
            _ => {}
        }
        Vec::new()
    }

    /// The names by which a device's primary context owns memory.
    fn primary(&self, device: u8) -> Vec<Owner> {
        let on_it = self.devices.iter().filter(|(_, on)| **on == device);
        let primary = on_it.filter(|(context, _)| !self.created.contains(context));
        primary
            .map(|(context, _)| Owner::Context(*context))
            .chain([Owner::Primary(Some(device))])
            .collect()
    }
}
