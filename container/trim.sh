#!/bin/sh
# Removes from an environment what no running job uses: trim.sh UV ENVIRONMENT
set -eu
cd "$2"/lib/python3*/site-packages

# TensorFlow's headers are for compiling new ops, and the image has no compiler.
rm -r tensorflow/include

# These symbols only name the frames in a native stack trace. Those that libraries link to stay.
strip --strip-unneeded tensorflow/libtensorflow_cc.so.2 tensorflow/libtensorflow_framework.so.2

# TensorFlow declares libclang and never imports it. Without the declaration, pip does not go
# looking for it when a script's requirements name TensorFlow.
"$1" pip uninstall --no-cache --python "$2" libclang
sed -i '/^Requires-Dist: libclang/d' tensorflow*.dist-info/METADATA

find scipy -type d -name tests -prune -exec rm -r {} +
