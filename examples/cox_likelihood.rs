//! The partial likelihood of a stratified Cox model, and its gradient, in linear time.
//!
//! Patients are sorted by stratum and then by time, with no ties. Those at risk when a patient has
//! an event are then that patient and the rest of the stratum.

use anyhow::{Result, ensure};
use lookback::Device;
use lookback::ndarray::Array1;

const PATIENTS: usize = 1500;
const STRATUM_OFFSETS: [u32; 4] = [0, 200, 1100, PATIENTS as u32];

fn main() -> Result<()> {
    let device = Device::best();
    println!("device: {device}");
    let stream = device.stream()?;

    let mut random = fastrand::Rng::with_seed(1);
    // So large that their exponentials overflow f32.
    let scores = Array1::from_shape_simple_fn(PATIENTS, || 100.0 + 4.0 * random.f32());
    // 1 for an event, and 0 for a censored patient.
    let events = Array1::from_shape_simple_fn(PATIENTS, || f32::from(random.u32(..3) > 0));

    // The loss is the sum, over events, of ln(the risk set's total hazard) - score.
    let scan = stream.logcumsumexp(&scores, 0).reverse().segment_offsets(&STRATUM_OFFSETS);
    let mut log_risks = Array1::zeros(PATIENTS);
    scan.run_into(&mut log_risks)?;
    let loss = events.dot(&(log_risks - &scores));
    let gradient = stream.download(&scan.grad(&events)?)? - &events;

    // The definition, in f64 and quadratic time.
    let hazards: Vec<f64> = scores.iter().map(|&score| f64::from(score).exp()).collect();
    let (mut expected_loss, mut expected_gradient) = (0.0, vec![0.0; PATIENTS]);
    for stratum in STRATUM_OFFSETS.windows(2) {
        let (start, end) = (stratum[0] as usize, stratum[1] as usize);
        for patient in (start..end).filter(|&patient| events[patient] == 1.0) {
            let risk: f64 = hazards[patient..end].iter().sum();
            expected_loss -= (hazards[patient] / risk).ln();
            expected_gradient[patient] -= 1.0;
            for at_risk in patient..end {
                expected_gradient[at_risk] += hazards[at_risk] / risk;
            }
        }
    }

    println!("negative log partial likelihood: {loss:.3}; by the definition, {expected_loss:.3}");
    ensure!((f64::from(loss) / expected_loss - 1.0).abs() < 1e-5, "the losses differ");
    for (patient, (&slope, expected)) in gradient.iter().zip(expected_gradient).enumerate() {
        let error = (f64::from(slope) - expected).abs();
        ensure!(error < 1e-5, "patient {patient} has gradient {slope}, not {expected}");
    }
    Ok(())
}
