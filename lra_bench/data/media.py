"""Image and sound files, from their bytes."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from lra_bench.errors import UserError

SUFFIXES = {
    "pixels": (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".pbm", ".pgm", ".ppm", ".tif", ".tiff", ".webp"),
    "audio": (".wav", ".wave", ".flac"),
}
ALL_SUFFIXES = (*SUFFIXES["pixels"], *SUFFIXES["audio"])
_IMAGE_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_BLOCK = 2**14  # Frames decoded at a time, whatever their number of channels.


@dataclass(frozen=True)
class Recording:
    content: bytes
    rate: int

    def mono(self, frames: int) -> np.ndarray:
        """The mean of the channels, in [-1, 1], for at most the first `frames`."""
        import soundfile

        try:
            with soundfile.SoundFile(io.BytesIO(self.content)) as file:
                blocks = file.blocks(_BLOCK, frames=min(frames, file.frames), always_2d=True)
                return np.concatenate([block.mean(axis=1) for block in blocks])
        except soundfile.SoundFileError as error:
            raise UserError("the sound is cut off or damaged. Copy the file again, or remove it.") from error


def opened(content: bytes, kind: str) -> Image.Image | Recording | None:
    """The input of this kind. None if the file is empty or holds no such thing."""
    return open_image(content) if kind == "pixels" else _open_recording(content)


def open_image(content: bytes) -> Image.Image | None:
    """None if the file is empty, cut off or not an image."""
    try:
        image = Image.open(io.BytesIO(content), formats=_IMAGE_FORMATS)
        image.load()
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None
    return image


def _open_recording(content: bytes) -> Recording | None:
    import soundfile

    try:
        with soundfile.SoundFile(io.BytesIO(content)) as file:
            return Recording(content, file.samplerate) if file.frames else None
    except soundfile.SoundFileError:
        return None
