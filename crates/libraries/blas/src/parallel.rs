//! Sharing work among the cores.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

/// Waking a thread takes about as long as touching this many elements.
const WORTH_SHARING: usize = 1 << 18;

/// One thread fewer than there are cores, since the caller works too. Without them, it works alone.
static HELPERS: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    let count = std::thread::available_parallelism().map_or(1, usize::from) - 1;
    let builder = ThreadPoolBuilder::new().num_threads(count).thread_name(|_| "softwarp-blas".to_owned());
    (count > 0).then(|| builder.start_handler(|_| softwarp_os::process::block_program_signals()).build().ok())?
});

thread_local! {
    static IS_SHARING: Cell<bool> = const { Cell::new(false) };
}

/// How many threads would share work that costs as much as touching `cost` elements.
pub fn threads_for(cost: usize) -> usize {
    if cost < WORTH_SHARING || IS_SHARING.get() {
        return 1;
    }
    HELPERS.as_ref().map_or(1, |helpers| (helpers.current_num_threads() + 1).min(2 * cost / WORTH_SHARING))
}

/// Calls `task` for each index below `count`. `cost` is that of all of them. Tasks do not share their own work again.
pub fn for_each(count: usize, cost: usize, task: &(dyn Fn(usize) + Sync)) {
    let threads = threads_for(cost).min(count);
    let Some(helpers) = (threads > 1).then(|| HELPERS.as_ref()).flatten() else {
        for index in 0..count {
            task(index);
        }
        return;
    };
    let next = AtomicUsize::new(0);
    let work = || {
        IS_SHARING.set(true);
        while let index = next.fetch_add(1, Ordering::Relaxed)
            && index < count
        {
            task(index);
        }
        IS_SHARING.set(false);
    };
    helpers.in_place_scope(|scope| {
        for _ in 1..threads {
            scope.spawn(|_| work());
        }
        work();
    });
}

/// The same for tasks that can share their own work, which they are left to do if there are few of them.
pub fn for_each_in_batch(count: usize, cost: usize, task: &(dyn Fn(usize) + Sync)) {
    let is_balanced = count >= 4 * threads_for(cost) || count.is_multiple_of(threads_for(cost));
    for_each(count, if is_balanced { cost } else { 0 }, task);
}

/// The results of the tasks, in order.
pub(crate) fn map<T: Send + Sync>(count: usize, cost: usize, task: &(dyn Fn(usize) -> T + Sync)) -> Vec<T> {
    let results: Vec<OnceLock<T>> = (0..count).map(|_| OnceLock::new()).collect();
    for_each(count, cost, &|index| {
        results[index].get_or_init(|| task(index));
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

/// One of the pieces of `size` that make up `0..length`.
pub(crate) fn piece(index: usize, size: usize, length: usize) -> Range<usize> {
    index * size..length.min((index + 1) * size)
}

pub(crate) fn pieces(size: usize, length: usize) -> impl Iterator<Item = Range<usize>> {
    (0..length.div_ceil(size)).map(move |index| piece(index, size, length))
}
