//! A mean over seeds, and how far it can be trusted.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

const CONFIDENCE: f64 = 0.95;

#[derive(Clone, Copy, Serialize)]
pub struct Estimate {
    pub count: usize,
    pub mean: f64,
    /// Of the sample. One run gives none.
    pub deviation: Option<f64>,
    /// Half the width of the mean's confidence interval, by Student's t.
    pub ci95: Option<f64>,
}

impl Estimate {
    pub fn of(sample: &[f64]) -> Option<Self> {
        let (count, first) = (sample.len(), *sample.first()?);
        // Equal runs must give exactly their value, and no spread.
        let offsets = || sample.iter().map(|value| value - first);
        let deviation = (count > 1).then(|| offsets().std_dev());
        let ci95 = deviation.map(|deviation| match deviation {
            0.0 => 0.0,
            _ => t_quantile(count - 1) * deviation / (count as f64).sqrt(),
        });
        Some(Self { count, mean: first + offsets().sum::<f64>() / count as f64, deviation, ci95 })
    }

    pub fn interval(&self) -> (f64, f64) {
        let half = self.ci95.unwrap_or_default();
        (self.mean - half, self.mean + half)
    }
}

fn t_quantile(freedom: usize) -> f64 {
    let distribution = StudentsT::new(0.0, 1.0, freedom as f64).expect("there is a degree of freedom");
    distribution.inverse_cdf((1.0 + CONFIDENCE) / 2.0)
}

#[cfg(test)]
mod tests {
    use super::Estimate;

    #[test]
    fn intervals_follow_the_t_table() {
        let ten: Vec<_> = (1..=10).map(f64::from).collect();
        for (sample, mean, ci95) in
            [(&[1.0, 3.0][..], 2.0, 12.7062), (&ten, 5.5, 2.1659), (&[0.1; 7], 0.1, 0.0)]
        {
            let estimate = Estimate::of(sample).unwrap();
            assert_eq!(estimate.mean, mean);
            assert!((estimate.ci95.unwrap() - ci95).abs() < 1e-4, "{:?}", estimate.ci95);
        }
        assert!(Estimate::of(&[4.0]).unwrap().ci95.is_none());
        assert!(Estimate::of(&[]).is_none());
    }
}
