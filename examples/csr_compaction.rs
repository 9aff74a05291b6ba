//! Compacts the masked entries of a dense matrix into compressed sparse rows (CSR), with one scan.

use anyhow::{Result, ensure};
use lookback::Device;
use lookback::ndarray::{Array2, s};

const ROWS: usize = 300;
const COLUMNS: usize = 211;

fn main() -> Result<()> {
    let device = Device::best();
    println!("device: {device}");
    let stream = device.stream()?;

    let mut random = fastrand::Rng::with_seed(1);
    let dense = Array2::from_shape_simple_fn((ROWS, COLUMNS), || random.f32());
    // Sparse enough that some rows are empty.
    let mask = dense.mapv(|value| value > 0.99);

    // An entry's slot is the number kept before it. Writing after a leading zero gives that
    // exclusive sum and the total too.
    let flat_mask = mask.flatten();
    let mut slots = stream.zeros::<u32>(&[ROWS * COLUMNS + 1])?;
    stream.cumsum(&flat_mask, 0).output::<u32>().run_into(&mut slots.slice_mut(s![1..])?)?;
    let row_offsets = stream.download_vec(slots.slice(s![..;COLUMNS])?)?;

    // No write depends on another, so a kernel could make them all at once.
    let mut entries = vec![(0, 0.0); row_offsets[ROWS] as usize];
    for (((row, column), &kept), slot) in mask.indexed_iter().zip(stream.download_vec(&slots)?) {
        if kept {
            entries[slot as usize] = (column, dense[[row, column]]);
        }
    }

    let (mut expected_offsets, mut expected_entries) = (vec![0], Vec::new());
    for (values, kept) in dense.rows().into_iter().zip(mask.rows()) {
        let row = values.iter().copied().enumerate();
        expected_entries.extend(row.filter(|&(column, _)| kept[column]));
        expected_offsets.push(u32::try_from(expected_entries.len())?);
    }
    ensure!(row_offsets == expected_offsets, "the row offsets differ from a plain loop's");
    ensure!(entries == expected_entries, "the entries differ from a plain loop's");
    println!(
        "kept {} of {} entries; offsets {:?}..",
        entries.len(),
        dense.len(),
        &row_offsets[..6]
    );
    Ok(())
}
