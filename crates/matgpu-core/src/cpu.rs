//! Instructions that most x86-64 processors have, but that a portable build may not assume.

/// Runs `work` with AVX2 and BMI2 where they exist. Only what is inlined into it gains.
#[inline]
pub fn with_newer_instructions<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") {
        #[target_feature(enable = "avx2,bmi2")]
        fn run<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has both.
        return unsafe { run(work) };
    }
    work()
}
