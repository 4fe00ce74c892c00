#!/usr/bin/env python3
"""Builds Ferry's AAR: the Java API, the libraries, and Prefab modules for C and C++.

It needs CMake, Ninja, a JDK and the NDK. Options that start with -D go to CMake.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ABIS = ("arm64-v8a", "armeabi-v7a", "x86_64")
LOWEST_API = 24
MANIFEST = """<?xml version="1.0" encoding="utf-8"?>
<manifest xmlns:android="http://schemas.android.com/apk/res/android" package="ferry.runtime">
    <uses-sdk android:minSdkVersion="{api}" />
    <application>
        <uses-native-library android:name="libOpenCL.so" android:required="false" />
        <uses-native-library android:name="libOpenCL-pixel.so" android:required="false" />
        <uses-native-library android:name="libOpenCL-car.so" android:required="false" />
        <uses-native-library android:name="libGLES_mali.so" android:required="false" />
        <uses-native-library android:name="libmali.so" android:required="false" />
        <uses-native-library android:name="libPVROCL.so" android:required="false" />
    </application>
</manifest>
"""
# The JNI libraries find classes and methods by name.
KEEP_RULES = "-keep class ferry.* { *; }\n"
# Each Prefab module's library, headers and the modules that it needs.
MODULES = {
    "ferry": ("libferry", "core/include", []),
    "text": ("libferry_text", "text/include", [":ferry"]),
}

Entries = dict[str, bytes]


def find(pattern: str, file: Path) -> str:
    found = re.search(pattern, file.read_text(encoding="utf-8"), re.MULTILINE)
    if not found:
        sys.exit(f"aar: {file} does not say what it should: {pattern}")
    return found[1]


def build(abi: str, options: argparse.Namespace, definitions: list[str]) -> Path:
    folder: Path = options.build / abi
    settings = {
        "CMAKE_TOOLCHAIN_FILE": options.ndk / "build/cmake/android.toolchain.cmake",
        "ANDROID_ABI": abi,
        "ANDROID_PLATFORM": options.api,
        "FERRY_SOURCES": options.build / "sources",
        "FERRY_JAVA": "ON",
        "FERRY_COMPAT": "OFF",
    }
    defined = [f"-D{name}={value}" for name, value in settings.items()]
    # Nothing of an earlier build's options may carry over.
    for old in [*folder.glob("CMakeCache.txt"), *folder.glob("lib/*.so")]:
        old.unlink()
    subprocess.run(
        ["cmake", "-G", "Ninja", "-S", ROOT, "-B", folder, *defined, *definitions], check=True
    )
    subprocess.run(["cmake", "--build", folder], check=True)
    if not (folder / "lib/libferry_jni.so").is_file():
        sys.exit("aar: CMake found no JDK; install one, or set JAVA_HOME")
    return folder


def stripped_libraries(folder: Path) -> Entries:
    strip = find(r"^CMAKE_STRIP:\w+=(.+)$", folder / "CMakeCache.txt")
    libraries = {}
    with tempfile.TemporaryDirectory() as work:
        for library in sorted(folder.glob("lib/lib*.so")):
            copy = Path(work, library.name)
            subprocess.run([strip, "--strip-unneeded", "-o", copy, library], check=True)
            libraries[library.name] = copy.read_bytes()
    return libraries


def files_under(folder: Path, prefix: str) -> Entries:
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {f"{prefix}/{path.relative_to(folder).as_posix()}": path.read_bytes() for path in files}


def as_json(**members: object) -> bytes:
    return json.dumps(members, indent=2).encode() + b"\n"


def native_entries(abi: str, folder: Path, api: int, ndk: int) -> Entries:
    libraries = stripped_libraries(folder)
    entries = {f"jni/{abi}/{name}": data for name, data in libraries.items()}
    for module, (library, headers, needed) in MODULES.items():
        if f"{library}.so" not in libraries:
            continue
        place = f"prefab/modules/{module}"
        entries |= files_under(ROOT / headers, f"{place}/include")
        entries[f"{place}/module.json"] = as_json(library_name=library, export_libraries=needed)
        entries[f"{place}/libs/android.{abi}/{library}.so"] = libraries[f"{library}.so"]
        # The interfaces are C, and what C++ the text library has is hidden inside it.
        entries[f"{place}/libs/android.{abi}/abi.json"] = as_json(
            abi=abi, api=api, ndk=ndk, stl="none"
        )
    return entries


def common_entries(folder: Path, api: int) -> Entries:
    version = find(r"^project\(Ferry VERSION ([0-9.]+)", ROOT / "CMakeLists.txt")
    return {
        "AndroidManifest.xml": MANIFEST.format(api=api).encode(),
        "classes.jar": (folder / "share/java/ferry.jar").read_bytes(),
        "R.txt": b"",
        "res/": b"",
        "proguard.txt": KEEP_RULES.encode(),
        "prefab/prefab.json": as_json(
            schema_version=2, name="ferry", version=version, dependencies=[]
        ),
        "META-INF/licences/ferry": (ROOT / "LICENSE").read_bytes(),
        **files_under(folder / "licences", "META-INF/licences"),
    }


def write(path: Path, entries: Entries) -> None:
    draft = path.with_name(path.name + ".part")
    with zipfile.ZipFile(draft, "w") as archive:
        for name, data in sorted(entries.items()):
            entry = zipfile.ZipInfo(name)  # with no date, so that equal builds give equal archives
            entry.external_attr = (0o40755 if entry.is_dir() else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    draft.replace(path)


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "ndk",
        nargs="?",
        type=Path,
        default=os.environ.get("ANDROID_NDK_HOME"),
        help="the NDK's folder ($ANDROID_NDK_HOME)",
    )
    add("--output", type=Path, default=Path("ferry.aar"), help="(ferry.aar)")
    add("--abi", action="append", choices=ABIS, help="may be repeated (all three)")
    add("--api", type=int, default=LOWEST_API, help=f"the lowest Android API level ({LOWEST_API})")
    add(
        "--build",
        type=Path,
        default=ROOT / "build-android",
        help="keeps the unstripped libraries (build-android)",
    )
    definitions = [word for word in sys.argv[1:] if word.startswith("-D")]
    options = parser.parse_args([word for word in sys.argv[1:] if word not in definitions])
    if not options.ndk or not (options.ndk / "build/cmake/android.toolchain.cmake").is_file():
        parser.error("give the NDK's folder, which holds build/cmake/android.toolchain.cmake")
    if options.api < LOWEST_API:
        parser.error(f"Ferry needs API level {LOWEST_API} or later")
    if not options.output.parent.is_dir() or options.output.is_dir():
        parser.error(f"{options.output} cannot be written")
    options.ndk, options.build = options.ndk.resolve(), options.build.resolve()
    return options, definitions


def main() -> None:
    options, definitions = parse_arguments()
    ndk = int(find(r"^Pkg\.Revision\s*=\s*(\d+)", options.ndk / "source.properties"))
    entries: Entries = {}
    for abi in options.abi or ABIS:
        folder = build(abi, options, definitions)
        entries |= common_entries(folder, options.api) | native_entries(
            abi, folder, options.api, ndk
        )
    write(options.output, entries)
    print(f"aar: wrote {options.output}")


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"aar: {error.cmd[0]} failed; its messages are above")
    except OSError as error:
        sys.exit(f"aar: {error}")
