//! TensorFlow's protobuf message for a shape. Needs the `proto` feature.
//!
//! ```
//! use lookback::PartialShape;
//!
//! let shape = PartialShape::from([2, 3]);
//! let bytes = shape.to_proto_bytes()?;
//! assert_eq!(bytes, b"\x12\x02\x08\x02\x12\x02\x08\x03");
//! assert_eq!(PartialShape::from_proto_bytes(&bytes)?, shape);
//! # Ok::<(), lookback::Error>(())
//! ```

use prost::Message;

use crate::{Error, PartialShape, Result};

/// `tensorflow.TensorShapeProto`, for use as a field of other `prost` messages.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct TensorShapeProto {
    /// The dimensions, outermost first.
    #[prost(message, repeated, tag = "2")]
    pub dim: Vec<Dim>,
    /// If set, `dim` must be empty.
    #[prost(bool, tag = "3")]
    pub unknown_rank: bool,
}

/// `tensorflow.TensorShapeProto.Dim`.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct Dim {
    /// The size, or -1 if it is unknown.
    #[prost(int64, tag = "1")]
    pub size: i64,
    /// A label, which [`PartialShape`] does not keep.
    #[prost(string, tag = "2")]
    pub name: String,
}

impl PartialShape {
    /// Reads a message. A size below -1, or sizes beside an unknown rank, are errors.
    pub fn from_proto(proto: &TensorShapeProto) -> Result<Self> {
        Self::read_proto("from_proto", proto)
    }

    /// Reads a serialized [`TensorShapeProto`].
    pub fn from_proto_bytes(bytes: &[u8]) -> Result<Self> {
        let op = "from_proto_bytes";
        let proto = TensorShapeProto::decode(bytes)
            .map_err(|error| Error::MalformedShape { op, problem: error.to_string() })?;
        Self::read_proto(op, &proto)
    }

    /// This shape as a message. A size that does not fit an `i64` is an error.
    pub fn to_proto(&self) -> Result<TensorShapeProto> {
        self.write_proto("to_proto")
    }

    /// The bytes that TensorFlow writes for this shape.
    pub fn to_proto_bytes(&self) -> Result<Vec<u8>> {
        Ok(self.write_proto("to_proto_bytes")?.encode_to_vec())
    }

    fn read_proto(op: &'static str, proto: &TensorShapeProto) -> Result<Self> {
        if !proto.unknown_rank {
            Self::from_signed(op, proto.dim.iter().map(|dim| dim.size))
        } else if proto.dim.is_empty() {
            Ok(Self::unknown_rank())
        } else {
            Err(Error::MalformedShape {
                op,
                problem: "it has both sizes and an unknown rank".into(),
            })
        }
    }

    fn write_proto(&self, op: &'static str) -> Result<TensorShapeProto> {
        let unknown_rank = self.rank().is_none();
        let sizes = if unknown_rank { Vec::new() } else { self.to_signed(op)? };
        let dim = sizes.into_iter().map(|size| Dim { size, name: String::new() }).collect();
        Ok(TensorShapeProto { dim, unknown_rank })
    }
}
