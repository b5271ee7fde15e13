"""Each question about a patient, answered once: with one limit, one rounding and one shelf life.

| Is the patient…                                  | Ask        |
|--------------------------------------------------|------------|
| overloaded?                                      | `overload` |
| frequently hypotensive, or ultrafiltered fast?   | `sessions` |
| off target, or otherwise due a fluid review?     | `fluid`    |
| back from hospital or away, and not reviewed?    | `absences` |
| underdosed, or out of range in a lab?            | `labs`     |
| past a critical limit in a lab?                  | `critical_labs` |
| due a BCM measurement or labs?                   | `checks`   |

A figure is judged as it is shown, so that none contradicts its flag. Screens only format the answers.
"""
