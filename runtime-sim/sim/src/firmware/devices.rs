//! Stubs for device registers. One with no stub holds what was last written to it, and zero at first.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::Serialize;

/// After this many reads of one register with no stub, and nothing else, the program is taken to wait for it.
const MOST_POLLS: u32 = 1 << 24;

#[derive(Clone, Debug, Serialize)]
pub struct Device {
    address: u32,
    stub: Stub,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
enum Stub {
    /// Reads give these in turn, and then start again.
    Values(Vec<u32>),
    Random,
    /// The low byte of each write is printed.
    Stdout,
}

impl FromStr for Device {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |text: &str| {
            let text = text.trim();
            let hexadecimal = text.strip_prefix("0x").or(text.strip_prefix("0X"));
            let parsed = hexadecimal.map_or_else(|| text.parse(), |digits| u32::from_str_radix(digits, 16));
            parsed.map_err(|_| format!("'{text}' is not a number of 32 bits"))
        };
        let (address, stub) = text.split_once('=').ok_or("expected ADDRESS=VALUE, =random or =stdout")?;
        let stub = match stub {
            "random" => Stub::Random,
            "stdout" => Stub::Stdout,
            _ => Stub::Values(stub.split(',').map(number).collect::<Result<_, _>>()?),
        };
        Ok(Self { address: number(address)?, stub })
    }
}

pub enum Read {
    /// The register holds what it held.
    Unchanged,
    Value(u32),
    /// The program waits for a change that cannot come.
    Hopeless,
}

pub struct Devices {
    /// Each with its count of reads.
    stubs: BTreeMap<u32, (Stub, usize)>,
    random: fastrand::Rng,
    /// The register with no stub that was read last, and how often since anything else was touched.
    polled: (u32, u32),
}

impl Devices {
    pub fn new(devices: &[Device], seed: u64) -> Self {
        let stubs = devices.iter().map(|device| (device.address, (device.stub.clone(), 0))).collect();
        Self { stubs, random: fastrand::Rng::with_seed(seed), polled: (0, 0) }
    }

    pub fn read(&mut self, address: u32) -> Read {
        let polls = if self.polled.0 == address { self.polled.1 } else { 0 };
        self.polled = (address, 0);
        match self.stubs.get_mut(&address) {
            Some((Stub::Values(values), reads)) => {
                *reads += 1;
                Read::Value(values[(*reads - 1) % values.len()])
            }
            Some((Stub::Random, _)) => Read::Value(self.random.u32(..)),
            Some((Stub::Stdout, _)) => Read::Value(0),
            None if polls >= MOST_POLLS => Read::Hopeless,
            None => {
                self.polled.1 = polls + 1;
                Read::Unchanged
            }
        }
    }

    /// Says whether the byte that was written is to be printed.
    pub fn written(&mut self, address: u32) -> bool {
        self.polled.1 = 0;
        matches!(self.stubs.get(&address), Some((Stub::Stdout, _)))
    }
}
