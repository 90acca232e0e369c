/* From a capture to the answer. */
#ifndef HS_HOLDERS_LIVE_QUESTION_H
#define HS_HOLDERS_LIVE_QUESTION_H

#include "exporter/holders/live/capture.h"

struct hs_question {
    const GRegex *site; /* if not NULL, only the samples with a frame that matches it are traced */
    bool wants_tree;    /* which can take longer than all the rest */
};

/* Once for each capture. */
struct hs_holders *hs_holders_answer(struct hs_capture *capture, struct hs_question question, GError **error);

#endif
