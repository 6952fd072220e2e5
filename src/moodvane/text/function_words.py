"""Frequent words of languages in Latin script, as evidence of the language of a single text.

A word that is common in several of these languages is listed for each of them.
"""

_WORDS_BY_LANGUAGE = {
    "en": """the and to of is it for you that this with my have are not but just be we they from will your
        what about has can if how all when out up like get now more good new why who been would there their
        our after its had were he she his than going really very still today thanks much don't i'm it's can't
        at by as or some time day think know back should these into over says a i in on so no me do was an us
        am go""",
    "tr": """bir ve bu için icin çok cok ama gibi daha değil degil ile kadar var yok sonra olarak olan diye
        bile şey sey hiç hic iyi kötü kotu güzel guzel nasıl nasil neden zaten artık artik şimdi simdi bugün
        bugun yine böyle boyle öyle oyle oldu olur olsun göre gore bana beni benim biz siz hep sadece yani
        çünkü cunku veya ise bence bunu buna tüm bütün ki mı mi mu mü de da ne en o ya ben sen her şu""",
    "de": """und ist nicht das ich ein eine einen einem einer mit auf für sich auch aber wir sehr der die den
        dem des zu zum zur von vom wird werden wurde heute es sie er im in an am so was noch nur nach bei aus
        wie wenn oder sind hat haben kann kein keine mehr schon jetzt immer wieder diese dieser dass über du
        mein meine alles gut""",
    "es": """que los las del por para una un pero muy como está están más el la es y esto este esta hoy con
        de en a no me se lo le al su sus mi ya ha han hay son fue ser todo todos nada cuando porque sin sobre
        también ahora mucho bien tiene puede qué si o te tu yo nos""",
    "fr": """les est pas une un je pour dans qui que sur avec très c'est et des du nous vous le la ce de en a
        à il elle ils on ne se au aux mais plus ou son sa ses mon ma mes cette sont être été fait tout tous
        bien comme par aujourd'hui j'ai n'est trop encore si me tu y""",
    "pt": """não uma um com muito você mais isso em os as é que de do da dos das o a e no na nos para por se
        está estão foi são ser tem mas como ao meu minha eu ele ela já hoje agora vai tudo bem esse essa este
        esta pra também quando sem ou me""",
    "it": """che di non per sono della delle degli del questo questa molto il lo la le gli i un una è e ed a
        in con da dal al alla nel nella si ma più anche come oggi ha ho hanno essere tutto sempre ancora mi
        ci se o perché sul""",
    "nl": """het een niet ik voor zijn ook maar de en van is in op te dat die dit deze met aan er om als
        dan nog naar bij uit wordt worden heeft hebben kan geen wel heel erg vandaag weer je we ze was zo
        goed""",
    "id": """yang dan ini itu tidak dengan untuk saya di ke dari ada akan sudah bisa juga karena pada atau
        sangat lagi aku kita kami mau hari belum jadi kalau tapi banget dalam""",
    "pl": """nie jest się na w z i do to że o a jak ale po co tak za od dla czy już tylko bardzo przez jego
        może są być dzisiaj dziś będzie mnie ten jeszcze""",
    "sv": """och att är inte det som en ett på av för med till den har de om jag vi du men så kan från var i
        mycket idag ska också eller när bara""",
}
FUNCTION_WORDS = {language: frozenset(words.split()) for language, words in _WORDS_BY_LANGUAGE.items()}

_HOMOGRAPHS = """die den hat son ten van met plus par pour sin con ma mon pas dan ben sen al ed ha ho yo ya um
    em er im lo da y o e w z gut ale co men till om var los las de la el del der des mi na po se si te tu"""
HOMOGRAPHS = frozenset(_HOMOGRAPHS.split())
"""Function words that also occur in other languages' text, as ordinary words, abbreviations or in names."""
