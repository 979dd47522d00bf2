"""Learn from English reviews, and judge Spanish ones, which share no word with them.

pip install '.[encoders]'
python examples/encoders/languages.py
"""

import numpy as np
import pandas as pd

from dkalign import AlignedClassifier, read_domains

ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ENGLISH = {
    "things": ["The hotel", "Our room", "Breakfast", "The staff", "The view", "The garden"],
    "good": ["was wonderful", "was perfect", "made our holiday", "could not be better"],
    "bad": ["was awful", "was a letdown", "ruined our holiday", "is best avoided"],
}
SPANISH = {
    "things": ["El libro", "Este móvil", "El concierto", "El servicio", "Su último disco"],
    "good": ["me encantó", "es estupendo", "vale cada euro", "superó mis expectativas"],
    "bad": ["es pésimo", "me decepcionó", "no sirve para nada", "fue un desastre"],
}


def reviews(phrases):
    rows = [
        (f"{thing} {verdict}.", label)
        for thing in phrases["things"]
        for label in ("good", "bad")
        for verdict in phrases[label]
    ]
    return pd.DataFrame(rows, columns=["text", "label"])


def main():
    english, spanish = reviews(ENGLISH), reviews(SPANISH)
    for title, encoder in {"words alone": None, "with the encoder": ENCODER}.items():
        with read_domains(english, list(spanish.text), encoder=encoder) as domains:
            model = domains.fit(AlignedClassifier())
            print(f"{title}: {np.mean(model.predict(domains.Xt) == spanish.label):.0%}")
    for text in ("Ein großartiger Film.", "Quel repas horrible."):
        print(f"{text!r} is {model.predict([text])[0]}")


if __name__ == "__main__":
    main()
