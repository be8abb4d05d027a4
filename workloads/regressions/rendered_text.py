"""Synthetic OCR data: render random text lines and keep running pixel statistics."""

import glob
import os
import random
import string
import sys

import numpy as np
from PIL import Image, ImageDraw, ImageFont

STEPS = int(os.environ.get("STEPS", 12000))
random.seed(0)
font_file = os.environ.get("FONT") or glob.glob(os.path.join(sys.prefix, "fonts", "DejaVuSans*.ttf"))[0]
font = ImageFont.truetype(font_file, 28)

ink = 0.0
for step in range(STEPS):
    text = "".join(random.choices(string.ascii_letters, k=16))
    image = Image.new("L", (384, 48), 0)
    ImageDraw.Draw(image).text((4, 4), text, fill=255, font=font)
    ink += np.asarray(image).mean()
print("mean ink", ink / STEPS)
