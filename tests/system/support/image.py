"""Builds and runs images with buildah, which needs root but no engine and no registry."""

import json
import os
import re
import shlex
import shutil
import subprocess

from stack import Stack

# The Debian release of each base image. A bare micromamba tag follows Debian's newest.
RELEASES = {
    r"debian:12\.\d+-slim": "bookworm",
    r"mambaorg/micromamba:[\d.]+-debian12-slim": "bookworm",
    r"mambaorg/micromamba:2\.3\.2": "trixie",
}
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
# Whatever is mounted or started below this ends with it.
CONFINED = ["unshare", "--mount", "--pid", "--kill-child", "--mount-proc"]


class Images:
    """A store of images in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "tmp").mkdir()
        store = (f"--root={folder}/store", f"--runroot={folder}/run", "--storage-driver=overlay")
        variables = (f"TMPDIR={folder}/tmp", "BUILDAH_ISOLATION=chroot")
        self.command = [*CONFINED, "env", *variables, shutil.which("buildah"), *store]

    def buildah(self, *words):
        return subprocess.check_output([*self.command, *words], text=True).strip()

    def _debian(self, release):
        archive = self.folder / f"{release}.tar"
        if not archive.exists():
            words = ("--quiet", "--variant=essential", "--include=passwd", release, archive)
            subprocess.run([*CONFINED, "mmdebstrap", *words], check=True)
        return archive

    def stand_in(self, name, micromamba):
        """Makes an image of that name, from the same Debian release and with no more in it."""
        (release,) = (value for key, value in RELEASES.items() if re.fullmatch(key, name))
        container = self.buildah("from", "scratch")
        self.buildah("add", container, self._debian(release), "/")
        settings = ["--env=PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"]
        if name.startswith("mambaorg/"):
            self.buildah("copy", container, micromamba, "/usr/bin/micromamba")
            self.buildah("copy", container, CERTIFICATES, CERTIFICATES)
            settings += ["--user=57439", "--env=MAMBA_ROOT_PREFIX=/opt/conda"]
            settings.append("--env=CONDA_OVERRIDE_CUDA=")
            # The compiler cache tells locales apart.
            locale = [key for key in os.environ if key == "LANG" or key.startswith("LC_")]
            settings += [f"--env={key}={os.environ[key]}" for key in locale]
        self.buildah("config", *settings, container)
        self.buildah("commit", "--quiet", "--rm", container, name)

    def build(self, tag, dockerfile, context, *flags):
        words = ("bud", "--pull-never", f"--tag={tag}", f"--file={dockerfile}", *flags, context)
        subprocess.run([*self.command, *words], check=True)

    def enter(self, image, *flags):
        """What a command in a new container begins with."""
        # Otherwise buildah replaces a name server on loopback with public ones.
        container = self.buildah("from", "--pull-never", "--dns=none", image)
        return [*self.command, "run", "--cap-drop=ALL", *flags, container, "--"]

    def enter_as_pid_1(self, image):
        """The same for a command that is the container's first process, which buildah's is not."""
        container = self.buildah("from", "--pull-never", image)
        mount = shlex.join([*self.command[len(CONFINED) :], "mount", container])
        script = f"""root=$({mount})
            mount -t proc proc "$root/proc"
            mount --rbind /dev "$root/dev"
            exec chroot --userspec=10001:10001 "$root" "$@"
        """
        return [*CONFINED, "sh", "-ec", script, "-", "env", "PATH=/opt/eligo/bin:/usr/bin"]

    def entrypoint(self, image):
        config = json.loads(self.buildah("inspect", "--type=image", image))["OCIv1"]["config"]
        return config["Entrypoint"]


class ImageStack(Stack):
    """A Stack whose services run in their images, with their volumes where Compose puts them."""

    # Root stays itself, so that the image's user exists.
    NAMESPACES = ("net", "mount")

    def __init__(self, eligo, images):
        super().__init__(eligo)
        self.images = images

    def _volume_for(self, image, mount):
        """As with an engine, a new volume takes its owner and mode from the image's folder."""
        path = self.eligo.folder / "volumes" / mount["source"]
        if not path.exists():
            enter = self.images.enter(image)
            words = ("stat", "--format=%u %g %a", mount["target"])
            user, group, mode = subprocess.check_output([*enter, *words], text=True).split()
            shutil.chown(self.volume(path.name), int(user), int(group))
            path.chmod(int(mode, 8))
        return f"--volume={path}:{mount['target']}:{'ro' if mount.get('read_only') else 'rw'}"

    def _launcher(self, name, words):
        service = self.services[name]
        flags = [self._volume_for(service["image"], mount) for mount in service["volumes"]]
        flags += [f"--env={variable}" for variable in self.variables(name)]
        flags.append(f"--volume={self.eligo.folder}/resolv.conf:/etc/resolv.conf:ro")
        # A container for each command: when one ends, buildah unmounts it under any other.
        return [*self.images.enter(service["image"], *flags), *words]
