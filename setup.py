"""Packaging. The scripts in launch/ are installed as `jaxbandits.launch`."""

from pathlib import Path

from setuptools import find_packages, setup

# The Hub's client runs on httpx2, whose 2.19 overflows on a very long HF_HUB_ETAG_TIMEOUT.
TEXT = ["httpx2<2.19", "huggingface_hub>=2.10", "tokenizers>=1.0"]
FORMATS = ["openpyxl", "pandas", "polars", "pyarrow"]  # The tests write tables with these.
TOOLS = ["import-linter", "mypy", "pytest", "pytest-timeout", "pytest-xdist", "ruff"]

setup(
    name="jaxbandits",
    version="0.2.0.dev0",
    description="Bandits that learn their prior from history, in pure JAX.",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.14",
    packages=[*find_packages(include=["jaxbandits*"]), "jaxbandits.launch"],
    package_dir={"jaxbandits.launch": "launch"},
    package_data={"jaxbandits": ["py.typed", "*.pyi"]},
    install_requires=[
        "absl-py>=2.5",
        "chardet>=7.9",
        "chex>=0.1.92",
        "clevercsv>=0.8.5",
        "duckdb>=2.0",
        "flatbuffers>=26.12",  # JAX needs it to write traced programs.
        "flax>=0.12.13",
        "jax>=0.12.2",
        "lazy_loader>=0.6",
        "matplotlib>=3.11",
        "numpy>=2.6",
        "optax>=0.2.9",
        "psutil>=7.2",
        "python-calamine>=0.12",
        "safetensors>=0.8",
        "scipy>=1.18",
        "tqdm>=4.70",
        "xopen>=2.1",
    ],
    extras_require={
        "text": TEXT,
        "benchmark": [
            *TEXT,
            "mabwiser>=2.7",
            "pymab>=2.0",
            "torch>=2.16",
            "vowpalwabbit>=9.11",
            "xbandits>=0.0.1.dev0",
        ],
        "dev": [*TEXT, *FORMATS, *TOOLS],
    },
    entry_points={"console_scripts": ["jaxbandits = jaxbandits.launch.main:main"]},
)
