<?xml version="1.0" encoding="utf-8"?>
<manifest xmlns:android="http://schemas.android.com/apk/res/android">

    <application
        android:allowBackup="false"
        android:label="pocketbench"
        android:largeHeap="true"
        android:theme="@android:style/Theme.Black.NoTitleBar">

        <profileable android:shell="true" />

        <!-- The adb shell holds DUMP, and no ordinary app can. -->
        <activity
            android:name="dev.pocketbench.app.BenchActivity"
            android:configChanges="density|fontScale|keyboard|keyboardHidden|layoutDirection|locale|mcc|mnc|navigation|orientation|screenLayout|screenSize|smallestScreenSize|uiMode"
            android:excludeFromRecents="true"
            android:exported="true"
            android:permission="android.permission.DUMP"
            android:showWhenLocked="true"
            android:turnScreenOn="true" />

        <provider
            android:name="dev.pocketbench.app.ReplyProvider"
            android:authorities="${applicationId}.replies"
            android:exported="true"
            android:permission="android.permission.DUMP" />
    </application>
</manifest>
