//! The memory that a command may use, and how plans share it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::common::resources_err;
use datafusion::common::utils::get_available_parallelism;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::disk_manager::DiskManager;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System};

/// An operator that holds less than this is never asked to spill.
const MIN_SHARE: usize = 4 << 20;
/// About what the readers and writers of one task take, beside what operators reserve.
const TASK_BYTES: usize = 128 << 20;

/// Hands out memory until it is gone, and then has those that hold more than their share spill.
/// What cannot spill is counted and never refused.
#[derive(Debug)]
pub(crate) struct Memory {
    limit: AtomicUsize,
    reserved: AtomicUsize,
    /// The part of that which cannot spill.
    pinned: AtomicUsize,
    spillers: AtomicUsize,
}

/// Of the machine, or of this process's cgroup if that has less.
fn installed_bytes() -> Option<u64> {
    let (mut system, id) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory();
    let nothing = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, nothing);
    let cgroup = system.process(id).and_then(Process::cgroup_limits);
    Some(cgroup.map_or(system.total_memory(), |cgroup| cgroup.total_memory))
}

impl Memory {
    pub fn of_this_machine() -> Arc<Self> {
        let installed = installed_bytes()
            .filter(|bytes| *bytes > 0)
            .unwrap_or(u64::MAX);
        Arc::new(Self {
            limit: (installed as usize / 4 * 3).into(),
            reserved: 0.into(),
            pinned: 0.into(),
            spillers: 0.into(),
        })
    }

    pub fn set_limit(&self, bytes: usize) {
        self.limit.store(bytes, Relaxed);
    }

    /// The rest is for readers, writers, the buckets being worked on, and the allocator's slack.
    pub fn for_operators(&self) -> usize {
        self.limit.load(Relaxed) / 5 * 3
    }

    /// How many plans fit side by side.
    pub fn plans_at_once(&self) -> usize {
        (self.for_operators() / TASK_BYTES / get_available_parallelism()).max(1)
    }

    pub fn runtime(self: Arc<Self>) -> Result<Arc<RuntimeEnv>> {
        RuntimeEnvBuilder::new()
            .with_memory_pool(self)
            .with_disk_manager_builder(
                DiskManager::builder().with_max_temp_directory_size(u64::MAX),
            )
            .build_arc()
    }
}

pub(crate) fn must_spill(held: &MemoryReservation) -> bool {
    held.try_grow(0).is_err()
}

/// Whether `held`, which cannot spill, fits once all that can has done so.
pub(crate) fn may_keep(held: &MemoryReservation, context: &TaskContext) -> bool {
    let fits = |memory: &Memory| memory.pinned.load(Relaxed) <= memory.for_operators();
    held.size() <= MIN_SHARE || context.memory_pool().downcast_ref().is_none_or(fits)
}

fn pinned_part(reservation: &MemoryReservation, bytes: usize) -> usize {
    if reservation.consumer().can_spill() {
        0
    } else {
        bytes
    }
}

/// What one task may hold at a time without reserving it.
pub(crate) fn task_share(context: &TaskContext) -> usize {
    let all = match context.memory_pool().memory_limit() {
        MemoryLimit::Finite(bytes) => bytes,
        _ => usize::MAX,
    };
    (all / 4 / context.session_config().target_partitions()).clamp(MIN_SHARE, 256 << 20)
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} MiB", self.limit.load(Relaxed) >> 20)
    }
}

impl MemoryPool for Memory {
    fn name(&self) -> &str {
        "memory"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.spillers
            .fetch_add(consumer.can_spill().into(), Relaxed);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.spillers
            .fetch_sub(consumer.can_spill().into(), Relaxed);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.pinned
            .fetch_add(pinned_part(reservation, bytes), Relaxed);
        self.reserved.fetch_add(bytes, Relaxed);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.pinned
            .fetch_sub(pinned_part(reservation, bytes), Relaxed);
        self.reserved.fetch_sub(bytes, Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let share = self.for_operators() / 4 / self.spillers.load(Relaxed).max(1);
        if reservation.consumer().can_spill()
            && reservation.size() > share.max(MIN_SHARE)
            && self.reserved() + bytes > self.for_operators()
        {
            return resources_err!(
                "one group or row needs more memory than the limit of {self} leaves\nhint: raise --memory-limit"
            );
        }
        self.grow(reservation, bytes);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.reserved.load(Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.for_operators())
    }
}
