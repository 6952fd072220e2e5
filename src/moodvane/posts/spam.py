"""Rule-based spam detection. Promotional posts carry no sentiment about an asset."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from moodvane.posts.term_matching import LINK_TOKEN, expand_patterns, find_matches

_SPAM_THRESHOLD = 3
_MAX_CASHTAGS = 5
_MAX_HASHTAGS = 9

# Most terms also occur in legitimate posts ("free cash flow"), so their weight is below the threshold.
_TERMS_BY_WEIGHT = {
    3: """promo code, referral code, referral link, invite code, use my code, use my link, follow and retweet,
        follow retweet, like and retweet, like retweet, retweet to win, rt to win, free tokens, free coins,
        free signals, pump group, pump signal, next pump scheduled, vip signals, vip group, bounty program,
        bounty campaign, join our telegram, join my telegram, join our discord, join my discord, link in bio,
        guaranteed profit, guaranteed profits, double your bitcoin, referans kodu, referans linki, davet kodu,
        promosyon kodu, takip et rt, rt yap, sinyal grubu, sinyal grubuna, vip grup, vip gruba,
        vip grubumuza, telegram grubumuza, telegram kanalımıza, garanti kazanç, link profilde""",
    2: """airdrop, airdrops, giveaway, giveaways, giving away, bounty, referral, presale, pre sale, pre ico,
        token sale, tokensale, whitelist, faucet, sign up, signup, register now, join now, join our, join my,
        click here, dm me, chance to win, get free, earn free, free bitcoin, free btc, free crypto,
        free trial,
        çekiliş, çekilişi, çekilişe, ön satış, kayıt ol, üye ol, hemen katıl, takip et, tıkla, tıklayın""",
    1: f"""{LINK_TOKEN}, free, join, bonus, earn, claim, win, follow, retweet, subscribe, register,
        registration, telegram, discord, tokens, rewards, ico, hurry, don't miss,
        bedava, ücretsiz, hediye, katıl, kazan, ödül, beğen, etiketle, kaçırma""",
}


class SpamDetector:
    """Detects spam by a weighted lexicon. Each of `extra_terms` alone marks a post as spam."""

    def __init__(self, extra_terms: Sequence[str]) -> None:
        rows = [(term, weight) for weight, terms in _TERMS_BY_WEIGHT.items() for term in terms.split(",")]
        rows += [(term, _SPAM_THRESHOLD) for term in extra_terms]
        self._patterns = expand_patterns(pl.DataFrame(rows, ["term", "weight"], orient="row"))

    def detect_spam(self, normalized_texts: pl.Series) -> NDArray[np.bool_]:
        """Return a mask of the texts that reach the spam threshold, or exceed a limit on tags."""
        matches = find_matches(normalized_texts, self._patterns).unique(["row", "term"])
        scores = np.bincount(matches["row"].to_numpy(), matches["weight"].to_numpy(), len(normalized_texts))
        cashtag_counts = normalized_texts.str.count_matches(r" \$[a-z]").to_numpy()
        hashtag_counts = normalized_texts.str.count_matches(" #", literal=True).to_numpy()
        too_many_tags = (cashtag_counts > _MAX_CASHTAGS) | (hashtag_counts > _MAX_HASHTAGS)
        return (scores >= _SPAM_THRESHOLD) | too_many_tags
