"""Closed-class words by language, used by the part-of-speech tagger and as stop words."""

from moodvane.settings.choices import Language

CLOSED_CLASSES: dict[Language, dict[str, str]] = {
    "en": {
        "determiner": "a an the this that these those each every some any all both few more most other such",
        "pronoun": "i me my mine myself you your yours yourself he him his himself she her hers herself it "
        "its itself we us our ours ourselves they them their theirs themselves who whom whose which what",
        "adposition": "about above after against at before below between by down during for from in into of "
        "off on out over through to under until up with",
        "conjunction": "and as because but if or so than though although when where while why how",
        "auxiliary": "am is are was were be been being do does did doing has have had having can could may "
        "might must shall should will would",
        "negation": "no nor not",
        "adverb": "again also here just now once only then there too very",
    },
    "tr": {
        "determiner": "bazı bir birkaç bu bütün her hep hepsi şu tüm",
        "pronoun": "ben bana beni benim sen sana seni senin o ona onu onun biz bize bizi bizim siz size sizi "
        "sizin onlar buna bunu bunun şunu biri kendi kim ne şey",
        "adposition": "beri diye gibi göre için ile kadar önce sonra",
        "conjunction": "ama ancak çünkü da de eğer fakat hem ise ki ve veya ya yani",
        "auxiliary": "mı mi mu mü idi imiş",
        "negation": "hiç",
        "adverb": "acaba aslında az belki çok daha en nasıl neden nerede niçin niye sanki",
    },
}


def get_stop_words(language: Language) -> frozenset[str]:
    """Return all closed-class words of `language`."""
    return frozenset(" ".join(CLOSED_CLASSES[language].values()).split())
