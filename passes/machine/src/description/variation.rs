//! Timing variation: each core's operating point, and how often its instructions go wrong there.

use serde::{Deserialize, Serialize};

use crate::{Class, Machine};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variation {
    pub enabled: bool,
    /// In degrees Celsius.
    pub temperature: PerCore,
    pub voltage: Voltage,
    /// Rows of a frequency limit in MHz and the voltage of the cores that reach it.
    pub hopping: Vec<[f64; 2]>,
    pub frequency_limit_mhz: PerCore,
    /// What one error costs.
    pub replay_cycles: u32,
    pub nominal: Nominal,
    pub ilv: SyntheticIlv,
    /// Replaces `ilv` unless empty. Rows of a voltage, a temperature and a cycle time in nanoseconds, then
    /// the vulnerability of each [`Exposure`] there. They form a full grid.
    pub table: Vec<[f64; 6]>,
    pub droop: Droop,
}

/// A list repeats when there are more cores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum PerCore {
    All(f64),
    Each(Vec<f64>),
}

impl PerCore {
    pub fn of(&self, core: usize) -> f64 {
        match self {
            Self::All(value) => *value,
            Self::Each(values) => values[core % values.len()],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Voltage {
    Hopping,
    #[serde(untagged)]
    Fixed(PerCore),
}

/// The operating point that the design was made for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Nominal {
    pub voltage: f64,
    pub temperature: f64,
    pub frequency_mhz: f64,
}

/// The vulnerabilities at the nominal point, and the change in each condition that doubles them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SyntheticIlv {
    pub alu: f64,
    pub memory: f64,
    pub multiply: f64,
    pub doubling_volts: f64,
    pub doubling_degrees: f64,
    pub doubling_ns: f64,
}

/// A dip in the supply of all cores, once in each `interval` at a random time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Droop {
    /// In cycles; 0 for no droops.
    pub interval: u64,
    pub cycles: u64,
    /// The fraction of the voltage that is lost.
    pub depth: f64,
}

/// In nanojoules at the nominal voltage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Energy {
    pub busy_cycle_nj: f64,
    /// A stalled cycle too.
    pub idle_cycle_nj: f64,
    pub replay_nj: f64,
    pub l1_access_nj: f64,
    pub l3_access_nj: f64,
}

/// The classes of instruction by vulnerability, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Exposure {
    Alu,
    Memory,
    Multiply,
}

impl Exposure {
    pub const ALL: [Self; 3] = [Self::Alu, Self::Memory, Self::Multiply];

    pub fn of(class: Class) -> Self {
        match class {
            Class::Alu | Class::Float | Class::Double | Class::Branch => Self::Alu,
            Class::Load | Class::Store | Class::Atomic => Self::Memory,
            Class::Multiply
            | Class::Divide
            | Class::FloatMultiply
            | Class::DoubleMultiply
            | Class::FloatDivide => Self::Multiply,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct OperatingPoint {
    pub voltage: f64,
    pub temperature: f64,
    /// The cycle time that would leave a nominal core as much slack as this one has.
    pub cycle_ns: f64,
}

impl Machine {
    pub fn operating_point(&self, core: usize) -> OperatingPoint {
        let variation = &self.variation;
        let limit = variation.frequency_limit_mhz.of(core);
        let voltage = match &variation.voltage {
            Voltage::Fixed(voltage) => voltage.of(core),
            Voltage::Hopping => {
                let reached = variation.hopping.iter().filter(|[least, _]| limit >= *least);
                reached.map(|&[_, voltage]| voltage).reduce(f64::min).unwrap_or(variation.nominal.voltage)
            }
        };
        OperatingPoint {
            voltage,
            temperature: variation.temperature.of(core),
            cycle_ns: 1000.0 / self.clock_mhz * limit / variation.nominal.frequency_mhz,
        }
    }
}

impl Variation {
    /// The chance that an instruction of each [`Exposure`] goes wrong.
    pub fn vulnerability(&self, point: OperatingPoint) -> [f64; 3] {
        if !self.table.is_empty() {
            return self.interpolate([point.voltage, point.temperature, point.cycle_ns]);
        }
        let (ilv, nominal) = (&self.ilv, &self.nominal);
        let doublings = (nominal.voltage - point.voltage) / ilv.doubling_volts
            + (point.temperature - nominal.temperature) / ilv.doubling_degrees
            + (1000.0 / nominal.frequency_mhz - point.cycle_ns) / ilv.doubling_ns;
        // The host's own `exp2` differs between processors in the last bit.
        let factor = libm::exp2(doublings).min(f64::MAX);
        [ilv.alu, ilv.memory, ilv.multiply].map(|at_nominal| (at_nominal * factor).min(1.0))
    }

    /// The distinct values in one of the table's first three columns, rising.
    fn axis(&self, column: usize) -> Vec<f64> {
        let mut values: Vec<_> = self.table.iter().map(|row| row[column]).collect();
        values.sort_by(f64::total_cmp);
        values.dedup();
        values
    }

    /// Linear along each axis, and constant past its ends.
    fn interpolate(&self, point: [f64; 3]) -> [f64; 3] {
        let neighbours = [0, 1, 2].map(|column| {
            let axis = self.axis(column);
            let above = axis.partition_point(|&value| value < point[column]);
            let (low, high) = (axis[above.saturating_sub(1)], axis[above.min(axis.len() - 1)]);
            let share = if high > low { (point[column] - low) / (high - low) } else { 0.0 };
            [(low, 1.0 - share), (high, share)]
        });
        let weight = |row: &[f64; 6]| -> f64 {
            let along = |column: usize| -> f64 {
                neighbours[column].iter().filter(|near| near.0 == row[column]).map(|near| near.1).sum()
            };
            along(0) * along(1) * along(2)
        };
        [3, 4, 5].map(|column| self.table.iter().map(|row| weight(row) * row[column]).sum::<f64>().min(1.0))
    }

    /// What keeps the table from giving the vulnerability at each of `points`.
    pub(super) fn table_fault(&self, mut points: impl Iterator<Item = OperatingPoint>) -> Option<String> {
        let axes = [0, 1, 2].map(|column| self.axis(column));
        let mut places: Vec<_> = self.table.iter().map(|row| [row[0], row[1], row[2]]).collect();
        places.sort_by(|a, b| a.partial_cmp(b).expect("the numbers are finite"));
        if let Some(twice) = places.windows(2).find(|pair| pair[0] == pair[1]) {
            return Some(format!("has two rows for {:?}", twice[0]));
        }
        let [voltages, temperatures, cycle_times] = axes.each_ref().map(Vec::len);
        if places.len() != voltages * temperatures * cycle_times {
            return Some(format!(
                "has {} rows, and needs one for each combination of its {voltages} voltages, {temperatures} \
                 temperatures and {cycle_times} cycle times",
                places.len()
            ));
        }
        let outside = |axis: &[f64], value: f64, unit: &str| match *axis {
            [low, .., high] if !(low..=high).contains(&value) => {
                Some(format!("covers {low} to {high} {unit}, and a core is at {value} {unit}"))
            }
            _ => None,
        };
        points.find_map(|point| {
            outside(&axes[0], point.voltage, "V").or_else(|| outside(&axes[1], point.temperature, "°C"))
        })
    }

    pub(super) fn table_depends_on(&self, column: usize) -> bool {
        self.table.is_empty() || self.axis(column).len() > 1
    }
}
