"""Makes tiny packages, so that tests of installing need no index."""

import io
import json
import tarfile
import zipfile


def wheel(folder, name, version, source, script=None):
    path = folder / f"{name}-{version}-py3-none-any.whl"
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}/__init__.py": source,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    if script:
        files[f"{info}/entry_points.txt"] = f"[console_scripts]\n{name} = {name}:{script}\n"
    files[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(path, "w") as archive:
        for file, text in files.items():
            archive.writestr(file, text)
    return path


def npm_package(folder, name, source):
    path = folder / f"{name}-1.0.0.tgz"
    description = json.dumps({"name": name, "version": "1.0.0", "main": "lib/start.js"})
    with tarfile.open(path, "w:gz") as archive:
        for file, text in {"package.json": description, "lib/start.js": source}.items():
            entry = tarfile.TarInfo(f"package/{file}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return path
