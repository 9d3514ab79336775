"""Print synthetic English reviews, unlabelled, so that a student keeps some of its teacher's English."""

import json
import random

_THINGS = """the room|the staff|the service|the food|breakfast|dinner|the bath|the bed|the view|the location|
    the hotel|the restaurant|the museum|the tour|the bus|the shop|the price|our stay|this place|
    the product|the delivery|the app|the quality|the experience|it|everything|the manager|the toilet|
    the coffee|the movie|support|the trip"""
_WORDS = [
    """excellent|amazing|wonderful|great|perfect|delicious|beautiful|friendly|spotless|comfortable|
    fantastic|lovely|helpful|good|nice|outstanding|convenient|worth it|the best|superb|awesome|
    not bad at all|pleasant|brilliant|fast""",
    "okay|average|fine|ordinary|acceptable|so-so|nothing special|as expected|decent|a bit small|a little old|basic",
    """terrible|awful|dirty|rude|disgusting|horrible|noisy|broken|overpriced|slow|cold|smelly|disappointing|
    bad|poor|the worst|not good|not clean|unacceptable|useless|filthy|unhelpful|a nightmare|
    uncomfortable|boring|a mess|unfriendly|not worth it""",
]
_REMARKS = [
    """Highly recommended!|I loved it.|We will definitely come back.|Thank you so much!|Five stars.|
    Could not be happier.|We had a great time.|No complaints.|Exceeded my expectations.|
    I really enjoyed it.|Very satisfied.|Best trip ever!""",
    "It will do.|Not good, not bad.|You get what you pay for.|I might come again.|We went on Saturday.|Mixed feelings.",
    """Never again.|I want a refund.|Do not go here.|What a waste of money.|I hated it.|
    We waited for two hours.|Nobody apologised.|Avoid at all costs!|I would not recommend it.|
    Very disappointed.|It stopped working after a day.|One star.|I am so angry.""",
]


def _pick(chance, choices):
    return " ".join(chance.choice(choices.split("|")).split())


def _sentence(chance, tone):
    word = _pick(chance, _WORDS[tone])
    thing, degree = _pick(chance, _THINGS), _pick(chance, "||very|really|absolutely|so|quite")
    forms = [f"{thing} was {degree} {word}.", f"{thing} is {word} and {_pick(chance, _WORDS[tone])}.", f"{word}!"]
    forms += [f"{word} {thing.split()[-1]}.", _pick(chance, _REMARKS[tone])]
    sentence = " ".join(chance.choice(forms).split())
    return sentence[0].upper() + sentence[1:]


def main(count=1500):
    chance = random.Random(0)
    for number in range(count):
        tone = chance.choice([0, 0, 1, 2, 2])
        tones = [tone if chance.random() < 0.85 else chance.randrange(3) for _ in range(chance.randint(1, 3))]
        text = " ".join(_sentence(chance, each) for each in tones)
        print(json.dumps({"id": number, "text": text, "split": "train"}))


if __name__ == "__main__":
    main()
