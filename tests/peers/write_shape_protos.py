"""Prints the TensorShapeProto bytes that tests/shapes/proto.rs checks against.

pip install tensorflow-cpu
python tests/peers/write_shape_protos.py > tests/shapes/tensorflow_protos.txt
"""

import tensorflow as tf

SHAPES = {
    "unknown_rank": None,
    "scalar": [],
    "size_0": [0],
    "unknown_size": [None],
    "matrix": [2, 3],
    "mixed": [None, 0, 1, 300],
    "beyond_32_bits": [2**40, None],
    "largest_size": [2**63 - 1],
}


def protos():
    for name, sizes in SHAPES.items():
        yield name, tf.TensorShape(sizes).as_proto()
    named = tf.TensorShape([None, 128]).as_proto()
    named.dim[0].name, named.dim[1].name = "batch", "features"
    yield "named", named

    # Protobuf serializes these, but they are not shapes.
    negative = tf.TensorShape([3, 1]).as_proto()
    negative.dim[1].size = -2
    yield "size_below_minus_1", negative
    contradictory = tf.TensorShape([3]).as_proto()
    contradictory.unknown_rank = True
    yield "unknown_rank_with_sizes", contradictory


if __name__ == "__main__":
    print(f"# TensorShapeProto bytes in hex, serialized by TensorFlow {tf.__version__}.")
    print("# tests/peers/write_shape_protos.py writes this file.")
    for name, proto in protos():
        print(f"{name}={proto.SerializeToString().hex()}")
