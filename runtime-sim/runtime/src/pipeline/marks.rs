//! Bringing what an iteration has written in its version of a buffer into the original.

/// # Safety
/// That of `kerf_v1_pipeline_merge`.
pub unsafe fn merge(original: *mut u8, version: *const u8, marks: *const u8, bytes: usize) {
    // Marks come in long runs, so whole words of them are skipped at once.
    let end_of_run = |mut at: usize, mark: u8| {
        while at < bytes {
            let place = marks.wrapping_add(at);
            let has_word = place.cast::<u64>().is_aligned() && bytes - at >= 8;
            // SAFETY: the bytes from `at` on are marks.
            at += match unsafe {
                (has_word && place.cast::<u64>().read() == u64::from_ne_bytes([mark; 8]), place.read())
            } {
                (true, _) => 8,
                (_, found) if found == mark => 1,
                _ => break,
            };
        }
        at
    };
    let mut at = 0;
    while at < bytes {
        let start = end_of_run(at, 0);
        at = end_of_run(start, 1);
        // SAFETY: the run lies within both.
        unsafe { original.add(start).copy_from_nonoverlapping(version.add(start), at - start) };
    }
}
