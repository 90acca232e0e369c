"""Reads or changes a 32-bit field of a ledger's header. Usage: ledger.py get FIELD FILE | set FIELD VALUE FILE"""
import os
import struct
import sys

OFFSETS = {"version": 8, "watch_failures": 416}

if __name__ == "__main__":
    ledger = os.open(sys.argv[-1], os.O_RDWR)
    if sys.argv[1] == "get":
        print(struct.unpack("I", os.pread(ledger, 4, OFFSETS[sys.argv[2]]))[0])
    else:
        os.pwrite(ledger, struct.pack("I", int(sys.argv[3])), OFFSETS[sys.argv[2]])
