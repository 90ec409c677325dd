"""`make bench`: measures cellbridge beside its peers, in one run."""

import argparse
import importlib
import shutil

import harness
import peers
import report

SECTIONS = {
    "startup": "Start-up",
    "cells": "Warm cells over HTTP",
    "tables": "Tables into the caller's pandas",
    "interfaces": "Other interfaces",
    "rendering": "Rendering for models",
    "transfers": "Files and commands",
    "egress": "Outbound network",
    "languages": "Languages",
    "desktop": "The desktop",
    "lifetimes": "Lifetimes, with a 100 MB DataFrame",
    "layers": "Forks and snapshots of many files",
    "exports": "Export and import",
    "custom_templates": "Templates from images and through the API",
    "scale": "Scale",
    "floods": "Beside another team's flood",
    "gvisor": "Under gVisor",
    "features": "Features, at a usual size and at ten times that",
    "cluster": "In a cluster of two nodes, on loopback",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)} [all]")
    parser.add_argument("--publish", action="store_true", help="rewrite the performance page")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"unknown section: {', '.join(unknown)}")
    results = {}
    print(report.HEAD)
    for name in options.sections or SECTIONS:
        print(report.heading(SECTIONS[name]), flush=True)
        rows = results[SECTIONS[name]] = []
        for row in importlib.import_module(name).rows():
            rows.append(row)
            print(report.line(row), flush=True)
    (harness.BUILD / "bench.md").write_text(report.table(results))
    report.plot(results, harness.BUILD / "bench.png")
    print(f"\nWrote {harness.BUILD}/bench.md and bench.png")
    if options.publish:
        report.publish(results, harness.ROOT / "docs/reference")


if __name__ == "__main__":
    try:
        main()
    finally:
        shutil.rmtree(peers.ENV["HOME"])
