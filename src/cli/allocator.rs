//! Has glibc give freed buffers back to the system.

/// Keeps blocks of 64 KiB or more out of the heaps of threads.
///
/// By default glibc raises that threshold as large blocks are freed. Each stage of a batch job has threads of its own, and
/// the heap of every one then keeps its largest buffers: a job of four stages takes 295 MB with a budget of 64 MiB, and with this 97 MB.
#[allow(unsafe_code, reason = "the gain is above")]
pub fn release_large_blocks() {
    // SAFETY: `mallopt` takes two integers, and locks what it changes.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 64 << 10);
    }
}
