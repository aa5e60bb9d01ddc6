"""Write detector.onnx, which finds the centre of the red in each frame. Needs `pip install onnx`.

It stands in for a trained detector: uint8 frames go in, and a (row, column) for each comes out.
"""

from pathlib import Path

import onnx

DETECTOR = """
<ir_version: 8, opset_import: ["" : 17]>
detector (uint8[N, 96, 128, 3] frames) => (float[N, 2] centres) {
    redness = Constant <value = float[1, 3, 1, 1] {1, -1, -1}> ()
    certain = Constant <value = float {20}> ()
    faint = Constant <value = float {0.000001}> ()
    zero = Constant <value = float {0}> ()
    one = Constant <value = float {1}> ()
    height = Constant <value = float {96}> ()
    width = Constant <value = float {128}> ()
    down = Constant <value = int64[1] {1}> ()
    across = Constant <value = int64[1] {2}> ()

    planes = Transpose <perm = [0, 3, 1, 2]> (frames)
    pixels = Cast <to = 1> (planes)
    plane = Conv (pixels, redness)
    red = Squeeze (plane, down)
    weights = Clip (red, faint, certain)
    by_row = ReduceSum <keepdims = 0> (weights, across)
    by_column = ReduceSum <keepdims = 0> (weights, down)
    total = ReduceSum (by_row, down)
    rows = Range (zero, height, one)
    columns = Range (zero, width, one)
    row_moments = Mul (by_row, rows)
    column_moments = Mul (by_column, columns)
    row = ReduceSum (row_moments, down)
    column = ReduceSum (column_moments, down)
    moments = Concat <axis = 1> (row, column)
    centres = Div (moments, total)
}
"""

if __name__ == "__main__":
    model = onnx.parser.parse_model(DETECTOR)
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, Path(__file__).with_name("detector.onnx"))
