"""Writes the default vocabulary's embeddings for the default encoder into the package.

Run it after editing `naming/default/words.txt` or the prompt. Words in the cache are not encoded again.
"""

import numpy as np

from conceptlens.files import atomic
from conceptlens.naming.cache import STORED
from conceptlens.naming.encoder import Encoder
from conceptlens.naming.vocabulary import SHIPPED, load_words, prompt


def main() -> None:
    encoder = Encoder()
    prompts = [prompt(word) for word in load_words()]
    embeddings = encoder.texts(prompts).astype(STORED)
    with atomic(SHIPPED) as temporary, temporary.open("wb") as file:
        np.savez(
            file,
            weights=encoder.checkpoint.weights,
            prompts=np.char.encode(prompts),
            embeddings=embeddings,
        )
    print(f"{len(prompts):,} words, {SHIPPED.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
