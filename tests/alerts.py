"""The alert policy as the manual states it, one risk at a time, to check the product's against."""

import math


def log_odds(risk):
    risk = min(max(risk, 1e-6), 1 - 1e-6)
    return math.log(risk / (1 - risk))


def changes_one_by_one(policies, seconds, risks, subjects):
    """Each (row, whether an alert is raised there, or else ends). Each row may have its policy."""
    changes, known = [], {}
    for row, (time, risk, subject) in enumerate(zip(seconds, risks, subjects, strict=True)):
        policy = policies[row] if isinstance(policies, list) else policies
        if math.isnan(risk):
            continue
        last, total, weight, side, lasted, is_open, offset, count = known.get(
            subject, (time, 0, 0, None, 0, False, 0, 0)
        )
        step = max(time - last, policy.step / 16) if policy.timed else 1
        kept = math.exp(-step / policy.smoothing) if policy.smoothing else 0
        total, weight = total * kept + risk, weight * kept + 1
        threshold = policy.threshold * (1 - 1e-9)
        if policy.settling:
            kept = math.exp(-step / (100 * policy.settling))
            offset, count = offset * kept, count * kept
            if risk < threshold:
                offset, count = offset + log_odds(risk) - log_odds(policy.usual_risk), count + 1
            ratio = math.exp(offset / (count + policy.settling / (policy.step or 1)) / 2)
            raised = threshold * min(max(ratio, 1 / 4), 4)
            threshold = raised / (raised + 1 - threshold)
        above = total / weight >= threshold
        before, lasted = (lasted, lasted + round(step * 1e6)) if above == side else (0, 0)
        if above != is_open and lasted >= round((policy.onset if above else policy.hold) * 1e6):
            changes.append((row, is_open := bool(above)))
        elif (
            above
            and is_open
            and before < round(max(policy.sustained, policy.onset) * 1e6) <= lasted
        ):
            changes += [(row, False), (row, True)] * bool(policy.sustained)
        known[subject] = time, total, weight, above, lasted, is_open, offset, count
    return changes
