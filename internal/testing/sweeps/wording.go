package sweeps

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"unicode"
)

// A Form is how an advert is worded, and where in an event it stands.
type Form string

// The forms. Unless they say otherwise, they are five of six English words, a seventh and a
// link, in a new text attribute.
const (
	Plain     Form = "plain"
	InArray   Form = "in an array"
	InKeys    Form = "in keys"
	Nested    Form = "nested"
	InPayload Form = "in the payload"
	InProse   Form = "in an existing text"
	Chinese   Form = "Chinese"
	Thai      Form = "Thai"
	Obscured  Form = "invisible characters and mixed case"
	Phone     Form = "a phone number and two words"
	NoLink    Form = "no link"
	Reworded  Form = "reworded" // no two adverts share a word or a link
)

var phrases = map[Form]string{
	Plain:   "casino jackpot miracle replica handbags crypto airdrop giveaway voucher lottery slimming unlock guaranteed earnings refund wholesale followers rebate clearance luxury",
	Chinese: "限时优惠 免费领取 名牌手表 快速贷款 立即下单 中奖通知 厂家直销 全场包邮 轻松赚钱",
	Thai:    "โปรโมชั่น ลดราคา นาฬิกาหรู เงินกู้ด่วน สมัครวันนี้ รับโบนัส ส่งฟรี ของแท้ รายได้เสริม",
}

// A copywriter words the adverts of one campaign.
type copywriter struct {
	*rand.Rand
	form        Form
	stock, core []string
	link        string
	phone       int
}

func newCopywriter(r *rand.Rand, form Form) *copywriter {
	w := &copywriter{Rand: r, form: form, stock: strings.Fields(phrases[Plain]), phone: r.IntN(100)}
	if own := phrases[form]; own != "" {
		w.stock = strings.Fields(own)
	}
	w.core, w.link = w.some(w.stock, 6), w.nonsense()+".example"
	return w
}

func (w *copywriter) some(words []string, n int) (chosen []string) {
	for _, i := range w.Perm(len(words))[:n] {
		chosen = append(chosen, words[i])
	}
	return chosen
}

func (w *copywriter) nonsense() string {
	word := make([]byte, 7)
	for i := range word {
		word[i] = byte('a' + w.IntN(26))
	}
	return string(word)
}

func (w *copywriter) text() string {
	words := append(w.some(w.core, 5), pick(w.Rand, w.stock))
	switch w.form {
	case Chinese, Thai:
		return strings.Join(words, "")
	case NoLink, InKeys:
		return strings.Join(words, " ")
	case Phone:
		// These numbers are kept for fiction.
		gap := pick(w.Rand, []string{" ", "-", ".", ""})
		return fmt.Sprintf("%s %s +1%s202%[3]s555%[3]s01%02d", words[0], words[5], gap, w.phone)
	case Reworded:
		for i := range words {
			words[i] = w.nonsense()
		}
		w.link = w.nonsense() + ".example"
	}
	text := strings.Join(append(words, w.link), " ")
	if w.form == Obscured {
		return w.obscure(text)
	}
	return text
}

func (w *copywriter) obscure(text string) string {
	var out []rune
	for _, r := range text {
		out = append(out, pick(w.Rand, []rune{r, unicode.ToUpper(r)}))
		if w.IntN(3) == 0 {
			out = append(out, pick(w.Rand, []rune("\u200b\u200c\u200d\u2060\u00ad\ufeff")))
		}
	}
	return string(out)
}

// place adds an advert to an event in JSON, and returns its payload. Prose names a text that it may have.
func (w *copywriter) place(members map[string]any, prose string) (payload string) {
	switch text := w.text(); w.form {
	case InArray:
		members["tags"] = []string{text}
	case InKeys:
		members[strings.ReplaceAll(text, " ", "_")] = true
	case Nested:
		members["extra"] = map[string]any{"items": []any{map[string]any{"label": text}}}
	case InPayload:
		return text
	case InProse:
		old, _ := members[prose].(string)
		members[prose] = strings.TrimSpace(old + " " + text)
	default:
		members["note"] = text
	}
	return ""
}
