//! `TensorShapeProto`, against bytes that TensorFlow wrote.

use lookback::proto::{Dim, TensorShapeProto};
use lookback::{PartialShape, Result};
use prost::Message;

use crate::support::{refused, shape};

fn tensorflow_bytes(name: &str) -> Vec<u8> {
    let mut lines = include_str!("tensorflow_protos.txt").lines();
    hex::decode(lines.find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).unwrap()).unwrap()
}

#[test]
fn bytes_match_tensorflow_both_ways() -> Result<()> {
    for (name, text) in [
        ("unknown_rank", ".."),
        ("scalar", ""),
        ("size_0", "0"),
        ("unknown_size", "?"),
        ("matrix", "2, 3"),
        ("mixed", "?, 0, 1, 300"),
        ("beyond_32_bits", "1099511627776, ?"),
        ("largest_size", "9223372036854775807"),
    ] {
        let bytes = tensorflow_bytes(name);
        assert_eq!(PartialShape::from_proto_bytes(&bytes)?, shape(text), "{name}");
        assert_eq!(shape(text).to_proto_bytes()?, bytes, "{name}");
        assert_eq!(shape(text).to_proto()?.encode_to_vec(), bytes, "{name}");
    }
    Ok(())
}

#[test]
fn the_message_keeps_names_and_the_shape_drops_them() -> Result<()> {
    let dim =
        [(-1, "batch"), (128, "features")].map(|(size, name)| Dim { size, name: name.into() });
    let proto = TensorShapeProto { dim: dim.into(), unknown_rank: false };
    let bytes = tensorflow_bytes("named");
    assert_eq!(proto.encode_to_vec(), bytes);
    assert_eq!(PartialShape::from_proto(&proto)?, shape("?, 128"));
    assert_eq!(PartialShape::from_proto_bytes(&bytes)?, shape("?, 128"));
    Ok(())
}

#[test]
fn messages_that_are_not_shapes() {
    let read = |name| PartialShape::from_proto_bytes(&tensorflow_bytes(name));
    refused(read("size_below_minus_1"), &["from_proto_bytes", "axis 1 has size -2"]);
    refused(read("unknown_rank_with_sizes"), &["both sizes and an unknown rank"]);
    refused(PartialShape::from(usize::MAX).to_proto(), &["to_proto", "too large"]);
}

#[test]
fn malformed_bytes() {
    let whole = tensorflow_bytes("unknown_size");
    let truncated = (1..whole.len()).map(|end| &whole[..end]);
    let endless_varint = &[0xff; 11][..];
    let wrong_wire_type = b"\x10\x01";
    let length_past_the_end = b"\x12\xff\xff\xff\xff\xff\xff\xff\xff\x7f";
    let name_not_utf8 = b"\x12\x03\x12\x01\xff";
    let others = [endless_varint, wrong_wire_type, length_past_the_end, name_not_utf8];
    for bytes in truncated.chain(others) {
        refused(PartialShape::from_proto_bytes(bytes), &["from_proto_bytes: malformed shape"]);
    }
}
