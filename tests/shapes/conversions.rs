//! Making, reading and printing a partial shape.

use lookback::{Device, PartialShape, Result};
use ndarray::{Array2, IxDyn};

use crate::support::{refused, shape};

#[test]
fn from_integers_and_lists() {
    assert_eq!(PartialShape::from(5).sizes(), Some(&[Some(5)][..]));
    assert_eq!(PartialShape::from([2, 3]), shape("2, 3"));
    assert_eq!(PartialShape::from(vec![2, 0]), shape("2, 0"));
    assert_eq!(PartialShape::from([None, Some(3)]), shape("?, 3"));
    assert_eq!(PartialShape::from(vec![Some(3), None]), shape("3, ?"));
    assert_eq!(PartialShape::scalar(), shape(""));
}

#[test]
fn from_concrete_shapes() -> Result<()> {
    let array = Array2::<f32>::zeros((2, 3));
    let buffer = Device::cpu().stream()?.upload(&array)?;
    assert_eq!(PartialShape::from(buffer.shape()), shape("2, 3"));
    assert_eq!(PartialShape::from(array.raw_dim()), shape("2, 3"));
    assert_eq!(PartialShape::from(IxDyn(&[])), shape(""));
    Ok(())
}

#[test]
fn only_a_fully_defined_shape_is_concrete() -> Result<()> {
    assert_eq!(shape("2, 0").to_concrete()?, [2, 0]);
    assert!(shape("").to_concrete()?.is_empty());
    refused(shape("2, ?").to_concrete(), &["to_concrete", "[2, ?]", "unknown size along axis 1"]);
    refused(shape("..").to_concrete(), &["to_concrete", "unknown rank"]);
    let defined = ["2, 0", "", "2, ?", ".."].map(|text| shape(text).is_fully_defined());
    assert_eq!(defined, [true, true, false, false]);
    Ok(())
}

#[test]
fn minus_one_is_an_unknown_size() -> Result<()> {
    for (list, text) in [(&[][..], ""), (&[-1], "?"), (&[0, -1, 7], "0, ?, 7")] {
        assert_eq!(PartialShape::from_i64s(list)?, shape(text));
        assert_eq!(shape(text).to_i64s()?, list);
    }
    assert_eq!(PartialShape::from_i64s(&[i64::MAX])?.to_i64s()?, [i64::MAX]);
    Ok(())
}

#[test]
fn what_a_list_cannot_hold_is_an_error() {
    refused(PartialShape::from_i64s(&[3, -2]), &["from_i64s", "axis 1 has size -2"]);
    refused(PartialShape::from_i64s(&[i64::MIN]), &["axis 0"]);
    refused(shape("..").to_i64s(), &["to_i64s", "unknown rank"]);
    // A cast would turn the second into -1.
    for size in [1 << 63, usize::MAX] {
        refused(PartialShape::from(size).to_i64s(), &["to_i64s", "too large"]);
    }
}

#[test]
fn asking_for_an_unknown_size_is_an_error() -> Result<()> {
    let known = shape("2, ?, 4");
    assert_eq!((known.size(0)?, known.size(-1)?), (2, 4));
    refused(known.size(-2), &["size: shape [2, ?, 4] has an unknown size along axis 1"]);
    refused(known.size(3), &["size: Expected axis in the range [-3, 3), but got 3"]);
    refused(known.size(i64::MIN), &["[-3, 3)"]);
    refused(shape("..").size(0), &["unknown rank"]);
    assert_eq!([known.rank(), shape("").rank(), shape("..").rank()], [Some(3), Some(0), None]);
    Ok(())
}

#[test]
fn display() {
    for text in ["", "..", "?", "2, ?, 0"] {
        assert_eq!(shape(text).to_string(), format!("[{text}]"));
    }
    assert_eq!(format!("{:>5}", shape("?")), "  [?]");
}
