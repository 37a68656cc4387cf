//! How far a version of a program may go beyond the original before it counts as endless.

use std::time::Duration;

use anyhow::Result;

use crate::running::Observation;

/// Each limit is a multiple of what the original took, and an allowance for originals that do little.
const CYCLES: (u64, u64) = (100, 1_000_000_000);
const OUTPUT_BYTES: (u64, u64) = (16, 64 << 20);
const HOST_SECONDS: (u64, u64) = (10, 1);

#[derive(Clone, Copy)]
pub struct Limits {
    pub cycles: u64,
    pub output_bytes: u64,
    /// Counting down cycles slows a run, so it is done only for one that has outlasted this.
    pub host_seconds: u64,
}

impl Limits {
    pub fn new(original: &Observation, elapsed: Duration) -> Result<Self> {
        let limit = |(factor, allowance): (u64, u64), used: u64| {
            used.saturating_mul(factor).saturating_add(allowance)
        };
        Ok(Self {
            cycles: limit(CYCLES, original.run.cycles),
            output_bytes: limit(OUTPUT_BYTES, original.longest_stream()?),
            host_seconds: limit(HOST_SECONDS, elapsed.as_secs_f64().round() as u64),
        })
    }
}
